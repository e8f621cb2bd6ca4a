/* A server with a pool of workers, and two kinds of task. */
#include "program.h"

#include <atomic>
#include <cstdlib>
#include <functional>
#include <thread>
#include <vector>

extern "C" {

SITE void parse()
{
    free(keep(malloc(100)));
}

SITE void handle_get()
{
    parse();
    free(keep(malloc(200)));
}

SITE void handle_put()
{
    parse();
}

SITE void load_settings()
{
    for (int i = 0; i < 5; i++)
        keep(malloc(50));
}
}

int main()
{
    load_settings();
    const std::vector<std::function<void()>> tasks = {handle_get, handle_put, handle_get};
    std::atomic<size_t> next{0};
    std::thread workers[4];
    for (auto &worker : workers)
        worker = std::thread([&] {
            for (size_t task; (task = next++) < 3000;)
                tasks[task % tasks.size()]();
        });
    for (auto &worker : workers)
        worker.join();
}
