/* Forks from a signal handler that interrupts a loop of allocations. Each child returns into what
 * was interrupted, most often a hook, and must be able to carry on. */
#include "hazard.h"
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>

static volatile sig_atomic_t forks, is_child;

static void set_timer(void)
{
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 300}, NULL) == 0);
}

static void on_timer(int number)
{
    (void)number;
    pid_t child = forks % 2 ? fork() : _Fork();
    int status;
    is_child = child == 0;
    if (is_child)
        return;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
    if (++forks < 40)
        set_timer();
}

int main(void)
{
    CHECK(signal(SIGALRM, on_timer) != SIG_ERR);
    set_timer();
    while (forks < 40 && !is_child) {
        churn(50);
        for (size_t i = 0; i < 30; i++)
            free(realloc(opaque(malloc(8)), 64 << i % 8));
    }
    churn(50);
    if (is_child)
        return 0;
    hazard_marker();
    return hazard_ok();
}
