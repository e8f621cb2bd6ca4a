/* A sum of one sample type over some samples, and how it is written for people. */
#pragma once

#include "command/profile/profile.h"

struct amount {
    int64_t value; /* in a difference, the change */
    int64_t base;  /* in a difference, the old value */
    double variance;
};

static inline void amount_add(struct amount *sum, struct amount more)
{
    *sum = (struct amount){profile_sum(sum->value, more.value), profile_sum(sum->base, more.base),
                           sum->variance + more.variance};
}

static inline uint64_t amount_magnitude(int64_t value)
{
    return value < 0 ? -(uint64_t)value : (uint64_t)value;
}

/* Half the width of the 95% interval of an estimate. */
int64_t amount_error(struct amount amount);

/* Reads one sample type's amounts from a profile. */
struct gauge {
    const struct profile *profile;
    int type;
    const char *name;
    const char *unit;
    bool estimated;
    int objects; /* the types that give a sample's mean block size, or -1 */
    int space;
    bool *is_base; /* by label set */
};

void gauge_init(struct gauge *gauge, const struct profile *profile, int type);
struct amount gauge_read(const struct gauge *gauge, size_t sample);
struct amount gauge_total(const struct profile *profile, int type);
void gauge_free(struct gauge *gauge);

bool amount_is_estimated(const struct profile *profile);

struct figure {
    char text[64];
};

/* "3.91 MiB", "1,234" or "2.50 s". */
struct figure amount_figure(int64_t value, const char *unit);

/* The value, or the change with its sign, and its error if it has one. */
struct figure amount_describe(struct amount amount, const char *unit, bool is_change);

/* The label's value. The caller frees it. */
char *amount_label(const struct profile *profile, const struct label *label);
