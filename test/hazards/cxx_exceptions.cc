// Several threads throw through frames whose destructors allocate, then hand one
// exception each to the main thread. Every destructor must run, every message
// must arrive intact and every exception object must be destroyed.
#include "hazard.h"
#include <atomic>
#include <future>
#include <string>
#include <vector>

constexpr int kThreads = 4, kThrows = 200, kDepth = 5;

static std::atomic<int> guards_destroyed, errors_alive;

struct Guard {
    ~Guard()
    {
        churn(1);
        guards_destroyed++;
    }
};

struct Error {
    // NOLINTNEXTLINE(misc-non-private-member-variables-in-classes)
    std::string text = std::string(100, 'e');
    Error()
    {
        errors_alive++;
    }
    Error(const Error &other) : text(other.text)
    {
        errors_alive++;
    }
    ~Error()
    {
        errors_alive--;
    }
};

NOIPA static void descend(int depth)
{
    Guard guard;
    if (depth == 1)
        throw Error();
    if (depth > 1)
        descend(depth - 1);
}

static void worker()
{
    for (int i = 1; i < kThrows; i++) {
        try {
            descend(kDepth);
        } catch (const Error &) {
            churn(1);
        }
    }
    descend(kDepth);
}

int main()
{
    int received = 0;
    std::vector<std::future<void>> results;
    results.reserve(kThreads);
    for (int i = 0; i < kThreads; i++)
        results.push_back(std::async(std::launch::async, worker));
    for (auto &result : results) {
        try {
            result.get();
        } catch (const Error &error) {
            received += error.text == std::string(100, 'e');
        }
    }
    results.clear();

    CHECK(received == kThreads);
    CHECK(guards_destroyed == kThreads * kThrows * kDepth);
    CHECK(errors_alive == 0);
    hazard_marker();
    return hazard_ok();
}
