/* When processes were alive, and so how much they can have held at one time. */
#pragma once

#include "command/profile/profile.h"

struct lifetime {
    int64_t pid;
    int64_t start;
    int64_t end;
    int64_t peak;
    bool has_executed; /* it ended by executing another program */
};

typedef VECTOR(struct lifetime) lifetime_list;

/* Of the process whose latest profile this is. */
struct lifetime lifetimes_read(const struct profile *profile);

/* The largest sum of the peaks of processes that were alive together. Their peaks need not have
 * coincided, so it is an upper bound. */
int64_t lifetimes_joint_peak(lifetime_list lifetimes);
