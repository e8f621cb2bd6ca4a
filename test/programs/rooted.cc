/* Requests whose calls and allocations are known. With an argument it marks them through the API.
 */
#include "program.h"

#include <cstdlib>
#include <heapledger.h>
#include <thread>

enum { THREADS = 3, REQUESTS = 100 };

static bool uses_api;

extern "C" {

static inline __attribute__((always_inline)) void tiny()
{
    keep(nullptr);
}

SITE int fibonacci(int n)
{
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

SITE void even()
{
    free(keep(malloc(1000)));
}

SITE void odd()
{
    tiny();
    keep(malloc(96));
}

SITE void thrower()
{
    throw 1;
}

SITE void after_catch()
{
    keep(nullptr);
}

SITE void handle(int request, int depth)
{
    if (uses_api)
        heapledger_root_enter(depth == 0 ? "handle" : "inner");
    static void (*volatile const ways[])() = {even, odd};
    if (depth == 0) {
        fibonacci(5); /* first */
        fibonacci(3); /* second */
        ways[request % 2]();
        handle(request, 1);
    } else if (request % 10 == 0) {
        try {
            thrower();
        } catch (int) {
            after_catch();
        }
    }
    if (uses_api)
        heapledger_root_leave();
}

SITE void serve()
{
    for (int request = 0; request < REQUESTS; request++)
        handle(request, 0);
}

SITE void outside()
{
    keep(malloc(7777));
}
}

int main(int argc, char **)
{
    uses_api = argc > 1;
    heapledger_root_leave();
    outside();
    std::thread threads[THREADS];
    for (auto &thread : threads)
        thread = std::thread(serve);
    for (auto &thread : threads)
        thread.join();
}
