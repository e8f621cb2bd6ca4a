#include "command/dumper/liveness.h"

#include <linux/futex.h>
#include <unistd.h>

void liveness_begin(struct ledger_header *header)
{
    atomic_store(&header->dumper, (uint32_t)getpid());
}

void liveness_end(struct ledger_header *header)
{
    atomic_store(&header->dumper, DUMPER_FINISHED);
    os_wake(&header->dumper);
}

void liveness_refuse(struct ledger_header *header)
{
    atomic_store(&header->dumper, FUTEX_OWNER_DIED);
    os_wake(&header->dumper);
}
