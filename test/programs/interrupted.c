/* Allocates in a timer's handler while it allocates, and prints how often the handler ran. */
#include "program.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>

static volatile sig_atomic_t calls;

SITE static void on_timer(int number)
{
    (void)number;
    keep(malloc(8));
    calls++;
}

int main(void)
{
    signal(SIGALRM, on_timer);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
    while (calls < 200)
        free(keep(malloc(8)));
    signal(SIGALRM, SIG_IGN);
    printf("%d\n", calls);
    return 0;
}
