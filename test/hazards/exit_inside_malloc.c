/* Exits from a signal handler while its own thread holds the allocator's lock: malloc_stats prints
 * under that lock, and the stream raises the signal. The exit must not wait for the lock. */
#include "hazard.h"
#include <malloc.h>
#include <pthread.h>
#include <signal.h>

static void on_signal(int number)
{
    (void)number;
    exit(hazard_ok()); // NOLINT(bugprone-signal-handler)
}

static ssize_t interrupt(void *cookie, const char *bytes, size_t size)
{
    (void)cookie, (void)bytes;
    static int calls;
    if (calls++ == 0)
        raise(SIGUSR1);
    return (ssize_t)size;
}

int main(void)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, opaque, NULL) == 0 && pthread_join(thread, NULL) == 0);
    hazard_marker();
    CHECK(signal(SIGUSR1, on_signal) != SIG_ERR);
    stderr = fopencookie(NULL, "w", (cookie_io_functions_t){.write = interrupt});
    setvbuf(stderr, NULL, _IONBF, 0);
    malloc_stats();
    return 1;
}
