/* Derives the unwind rule for one return address from its module's unwind tables, by way of
 * libunwind. For hooks, on the terms of libunwind.h. */
#pragma once

#include "library/unwind/rule.h"

/* The rule has no frame yet. */
rule derive_rule(uintptr_t return_address);
