// Cancels threads that allocate. malloc is no cancellation point, even at a new call site, and
// every destructor must run. At exit while_cancelled owns 50 blocks of 100 bytes.
#include "hazard.h"
#include <atomic>
#include <pthread.h>

static std::atomic<int> destroyed, reached;

struct Guard {
    ~Guard()
    {
        churn(3);
        destroyed++;
    }
};

NOIPA static void while_cancelled()
{
    opaque(malloc(100));
}

static void *work(void *)
{
    Guard guard;
    CHECK(pthread_cancel(pthread_self()) == 0);
    while_cancelled();
    reached++;
    pause();
    return nullptr;
}

int main()
{
    for (int i = 0; i < 50; i++) {
        pthread_t thread;
        void *result;
        CHECK(pthread_create(&thread, nullptr, work, nullptr) == 0);
        CHECK(pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
    }
    CHECK(reached == 50 && destroyed == 50);
    hazard_marker();
    return hazard_ok();
}
