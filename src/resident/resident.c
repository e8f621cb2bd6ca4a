#include "resident/resident.h"

uint64_t *resident_measure(struct resident *resident, struct reader *reader, pid_t pid,
                           struct profile *profile)
{
    (void)resident, (void)reader, (void)pid, (void)profile;
    return NULL;
}

void resident_observe(struct resident *resident, struct reader *reader, pid_t pid)
{
    (void)resident, (void)reader, (void)pid;
}

void resident_free(struct resident *resident)
{
    (void)resident;
}
