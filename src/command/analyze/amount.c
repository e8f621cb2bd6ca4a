#include "command/analyze/amount.h"

#include "command/profile/merge.h"
#include "common/base/text.h"
#include "common/base/values.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#define HOUR (3600 * SECOND)

int64_t amount_error(struct amount amount)
{
    return (int64_t)fmin(ceil(1.96 * sqrt(amount.variance)), 1e18);
}

bool amount_is_estimated(const struct profile *profile)
{
    return profile->period > 1 &&
           strcmp(profile_string(profile, profile->period_type.unit), "bytes") == 0;
}

static bool is_of_ticks(const struct profile *profile)
{
    return profile->period > 1 &&
           strcmp(profile_string(profile, profile->period_type.unit), "nanoseconds") == 0;
}

static bool is_never_sampled(const char *type)
{
    return values_choice(type, (const char *const[]){"mapped_space", "root_entries", "calls", NULL},
                         &(uint64_t){0});
}

void gauge_init(struct gauge *gauge, const struct profile *profile, int type)
{
    const char *name = profile_string(profile, profile->types.at[type].name);
    bool live = text_starts_with(name, "inuse_");
    bool of_pools = text_starts_with(name, "pool_");
    *gauge = (struct gauge){
        .profile = profile,
        .type = type,
        .name = name,
        .unit = profile_string(profile, profile->types.at[type].unit),
        .estimated =
            is_of_ticks(profile) || (amount_is_estimated(profile) && !is_never_sampled(name)),
        .objects = profile_find_type(profile, live       ? "inuse_objects"
                                              : of_pools ? "pool_objects"
                                                         : "alloc_objects"),
        .space = profile_find_type(profile, live       ? "inuse_space"
                                            : of_pools ? "pool_space"
                                                       : "alloc_space"),
        .is_base = NEW(bool, profile->label_sets.items.count),
    };
    for (uint32_t i = 0; i < profile->label_sets.items.count; i++)
        gauge->is_base[i] = profile_find_label(profile, i, MERGE_BASE_LABEL) != NULL;
}

/* See "Sampled profiles" in doc/profiles.md. */
static double variance_of(const struct gauge *gauge, const int64_t *values)
{
    double value = fabs((double)values[gauge->type]);
    double period = (double)gauge->profile->period;
    if (is_of_ticks(gauge->profile))
        return strcmp(gauge->unit, "nanoseconds") == 0 ? value * period : value;
    bool in_bytes = strcmp(gauge->unit, "bytes") == 0;
    if (gauge->objects < 0 || gauge->space < 0 || values[gauge->objects] == 0)
        return in_bytes ? value * period : 0;
    double size = fabs((double)values[gauge->space] / (double)values[gauge->objects]);
    return value * (in_bytes ? size : 1) / expm1((size + 1) / period);
}

struct amount gauge_read(const struct gauge *gauge, size_t sample)
{
    const int64_t *values = profile_values(gauge->profile, sample);
    int64_t value = values[gauge->type];
    return (struct amount){
        value,
        gauge->is_base[gauge->profile->samples.at[sample].labels] ? (int64_t) - (uint64_t)value : 0,
        gauge->estimated && value != 0 ? variance_of(gauge, values) : 0,
    };
}

struct amount gauge_total(const struct profile *profile, int type)
{
    struct gauge gauge;
    gauge_init(&gauge, profile, type);
    struct amount total = {0};
    for (size_t i = 0; i < profile->samples.count; i++)
        amount_add(&total, gauge_read(&gauge, i));
    gauge_free(&gauge);
    return total;
}

void gauge_free(struct gauge *gauge)
{
    free(gauge->is_base);
}

static void add_grouped(struct text *text, uint64_t number)
{
    char digits[24];
    int count = snprintf(digits, sizeof digits, "%" PRIu64, number);
    for (int i = 0; i < count; i++) {
        text_add(text, i > 0 && (count - i) % 3 == 0 ? "," : "");
        text_add_bytes(text, &digits[i], 1);
    }
}

static void add_scaled(struct text *text, uint64_t number, double step, const char *const *units)
{
    double value = (double)number;
    size_t unit = 0;
    for (; value >= step && units[unit + 1] != NULL; unit++)
        value /= step;
    char digits[32];
    snprintf(digits, sizeof digits, "%.*f ",
             unit == 0 || value >= 99.95 ? 0
             : value >= 9.995            ? 1
                                         : 2,
             value);
    TEXT_JOIN(text, digits, units[unit]);
}

static void add_figure(struct text *text, int64_t value, const char *unit, bool is_change)
{
    text_add(text, value < 0 ? "-" : value > 0 && is_change ? "+" : "");
    if (strcmp(unit, "bytes") == 0)
        add_scaled(text, amount_magnitude(value), 1024,
                   (const char *const[]){"B", "KiB", "MiB", "GiB", "TiB", "PiB", NULL});
    else if (strcmp(unit, "nanoseconds") == 0 && amount_magnitude(value) >= 2 * HOUR)
        add_scaled(text, amount_magnitude(value) / SECOND, 3600,
                   (const char *const[]){"s", "h", NULL});
    else if (strcmp(unit, "nanoseconds") == 0)
        add_scaled(text, amount_magnitude(value), 1000,
                   (const char *const[]){"ns", "us", "ms", "s", NULL});
    else
        add_grouped(text, amount_magnitude(value));
}

struct figure amount_describe(struct amount amount, const char *unit, bool is_change)
{
    struct figure figure;
    struct text text = TEXT_IN(figure.text);
    add_figure(&text, amount.value, unit, is_change);
    if (amount.variance >= 0.01) {
        text_add(&text, " ± ");
        add_figure(&text, amount_error(amount), unit, false);
    }
    return figure;
}

struct figure amount_figure(int64_t value, const char *unit)
{
    return amount_describe((struct amount){.value = value}, unit, false);
}

char *amount_label(const struct profile *profile, const struct label *label)
{
    if (label == NULL)
        return memory_copy_string("[none]");
    return label->text != 0 ? memory_copy_string(profile_string(profile, label->text))
                            : memory_format("%" PRId64, label->number);
}
