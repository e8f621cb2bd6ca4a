/* Allocates under tags, in the way that its argument names. */
#include "program.h"

#include <cstdio>
#include <cstdlib>
#include <heapledger.h>
#include <string>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

extern "C" SITE void make(size_t size)
{
    keep(malloc(size));
}

static void serve(int tenant)
{
    for (int request = 0; request < 1000; request++) {
        char name[16];
        snprintf(name, sizeof name, "t%d", (tenant + request) % 3);
        heapledger::tag outer("tenant", name);
        memset(keep(name), 0, sizeof name);
        make(100 * (size_t)((tenant + request) % 3 + 1));
    }
}

static void nest()
{
    heapledger_tag_pop();
    heapledger_tag_push("tenant", "a");
    make(1);
    try {
        heapledger::tag route("route", "/x");
        make(20);
        heapledger::tag inner("tenant", "b");
        make(300);
        throw 1;
    } catch (int) {
        make(4000);
    }
    if (fork() == 0) {
        make(77);
        _exit(0);
    }
    wait(nullptr);
    for (int i = 0; i < 3; i++)
        heapledger_tag_pop();
    make(50000);
}

static void flood()
{
    for (int i = 0; i < 5000; i++) {
        heapledger::tag request("request", std::to_string(i).c_str());
        make(10);
    }
    heapledger::tag tenant("tenant", "late");
    for (int i = 0; i < 100; i++)
        heapledger_tag_push("depth", std::to_string(i).c_str());
    make(1);
    for (int i = 0; i < 100; i++)
        heapledger_tag_pop();
    make(2);
}

static void misbehave()
{
    const std::string continuations(1000, '\x80');
    const char *const pairs[][2] = {{"thread", "fake"},
                                    {"\1root", "fake"},
                                    {"line\n", "a\tb\x1b[2J"},
                                    {nullptr, nullptr},
                                    {"long", continuations.c_str()}};
    for (const auto &pair : pairs) {
        heapledger::tag odd(pair[0], pair[1]);
        make(8);
    }
}

int main(int, char **argv)
{
    const std::string way = argv[1];
    std::vector<std::thread> threads;
    threads.reserve(3);
    for (int i = 0; i < 3 && way == "threads"; i++)
        threads.emplace_back(serve, i);
    for (auto &thread : threads)
        thread.join();
    if (way == "nest")
        nest();
    if (way == "flood")
        flood();
    if (way == "misbehave")
        misbehave();
}
