/* A signal handler forks while its thread and two others keep finding new stacks. So a child often
 * starts inside a hook, whose next lock was held by a thread that the child does not have. The
 * blocks come from each thread's cache, as glibc's fork would wait for an interrupted arena. */
#include "program.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { FORKS = 60, DEPTH = 24, PATIENCE_SECONDS = 60 };

static _Atomic uint64_t next_path;
static volatile sig_atomic_t forks, is_child, is_armed;

static SITE void descend(uint64_t path, int depth)
{
    if (depth == 0) {
        free(keep(malloc(64)));
    } else if (path & 1) {
        descend(path >> 1, depth - 1);
        __asm__ volatile("nop");
    } else {
        descend(path >> 1, depth - 1);
    }
}

static void take_next_path(void)
{
    descend(next_path++ * 0x9e3779b97f4a7c15U >> 20, DEPTH);
}

static void *work(void *unused)
{
    while (forks < FORKS)
        take_next_path();
    return unused;
}

static void on_timer(int number)
{
    (void)number;
    pid_t child = fork();
    if (child == 0) {
        is_child = 1;
        alarm(PATIENCE_SECONDS);
        return;
    }
    int status;
    if (waitpid(child, &status, 0) != child || status != 0)
        _exit(1);
    forks++;
    is_armed = 0;
}

int main(void)
{
    sigset_t timer;
    sigemptyset(&timer);
    sigaddset(&timer, SIGVTALRM);
    sigprocmask(SIG_BLOCK, &timer, NULL);
    pthread_t threads[2];
    for (size_t i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    take_next_path();
    signal(SIGVTALRM, on_timer);
    sigprocmask(SIG_UNBLOCK, &timer, NULL);
    while (forks < FORKS) {
        if (is_child)
            _exit(0);
        if (!is_armed) {
            is_armed = 1;
            setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = 1000}, NULL);
        }
        take_next_path();
    }
    for (size_t i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
