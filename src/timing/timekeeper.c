#include "timing/timekeeper.h"

struct timekeeper *timekeeper_start(struct ledger_header *header, int ledger, pid_t pid,
                                    time_sink *sink, void *argument)
{
    (void)header, (void)ledger, (void)pid, (void)sink, (void)argument;
    return NULL;
}

int timekeeper_ledger(const struct timekeeper *timekeeper)
{
    (void)timekeeper;
    return -1;
}

void timekeeper_flush(struct timekeeper *timekeeper)
{
    (void)timekeeper;
}

uint64_t timekeeper_losses(struct timekeeper *timekeeper, enum time_loss cause)
{
    (void)timekeeper, (void)cause;
    return 0;
}

void timekeeper_stop(struct timekeeper *timekeeper)
{
    (void)timekeeper;
}
