#include "preload/statistics.h"

void statistics_before_exit(struct ledger_header *header)
{
    (void)header;
}
