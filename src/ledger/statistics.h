#pragma once

#include <stdint.h>

struct ledger_statistics {
    uint64_t reserved;
};
