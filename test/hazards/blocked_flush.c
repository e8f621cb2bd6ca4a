/* Exits with buffered output for a full pipe. Its alarm must still be able to end it. */
#include "hazard.h"
#include <fcntl.h>
#include <signal.h>
#include <sys/time.h>

static void on_alarm(int number)
{
    (void)number;
    _exit(hazard_ok());
}

int main(void)
{
    int ends[2];
    CHECK(pipe2(ends, O_NONBLOCK) == 0);
    while (write(ends[1], "full", 4) > 0)
        continue;
    CHECK(fcntl(ends[1], F_SETFL, 0) == 0);
    FILE *stream = fdopen(ends[1], "w");
    CHECK(stream != NULL && fputs("more", stream) >= 0);
    hazard_marker();
    CHECK(signal(SIGALRM, on_alarm) != SIG_ERR);
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 500}, NULL) == 0);
    return 1;
}
