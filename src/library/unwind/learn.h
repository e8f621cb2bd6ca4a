/* Has libunwind teach us the rule for one return address. The limits of stepper.h apply. */
#pragma once

#include "library/unwind/rule.h"

/* The rule has no frame yet. */
rule learn_rule(uintptr_t return_address);
