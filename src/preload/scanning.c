#include "preload/scanning.h"

void scanning_before_exit(struct ledger_header *header)
{
    (void)header;
}

void scanning_init(struct ledger_header *header)
{
    (void)header;
}
