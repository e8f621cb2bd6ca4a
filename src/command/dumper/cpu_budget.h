/* Limits some work to a share of a core, and lets it save up for half a minute. Times are on the
 * monotonic clock. */
#pragma once

#include "common/base/os.h"

#define CPU_BUDGET_SAVINGS (30 * SECOND)

/* One job counts for no more than this, so that a dump each minute is on time however large. */
#define CPU_BUDGET_MAX_CHARGE (50 * SECOND)

struct cpu_budget {
    uint64_t share;      /* the work may take one part in this many */
    uint64_t paid_until; /* when all the work so far will have been earned */
};

/* When more work may start. */
static inline uint64_t cpu_budget_due(const struct cpu_budget *budget)
{
    return budget->paid_until - MIN(budget->paid_until, CPU_BUDGET_SAVINGS);
}

static inline void cpu_budget_charge(struct cpu_budget *budget, uint64_t now, uint64_t cost)
{
    budget->paid_until =
        MAX(budget->paid_until, now) + MIN(cost * budget->share, CPU_BUDGET_MAX_CHARGE);
}

/* Gives it what it would earn in that much time. */
static inline void cpu_budget_credit(struct cpu_budget *budget, uint64_t time)
{
    budget->paid_until -= MIN(budget->paid_until, time);
}
