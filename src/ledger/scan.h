#pragma once

#include <stdint.h>

struct ledger_scan {
    uint64_t reserved;
};
