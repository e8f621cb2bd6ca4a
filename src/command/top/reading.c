#include "command/top/reading.h"

#include "common/base/text.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum counter { LIVE_BYTES, LIVE_BLOCKS, ALLOCATIONS, ALLOCATED_BYTES, COUNTER_COUNT };

static const char *const TYPES[COUNTER_COUNT] = {"inuse_space", "inuse_objects", "alloc_objects",
                                                 "alloc_space"};

struct meter_site {
    struct site_name *name;
    struct site site;
    double first_live;
    double before[COUNTER_COUNT];
    double now[COUNTER_COUNT];
};

char *reading_place(const struct profile *profile, struct site site)
{
    const char *file = text_base_name(profile_string(profile, site.file));
    return site.file != 0 && site.line != 0 ? memory_format("%s:%" PRIu32, file, site.line)
                                            : memory_copy_string(file);
}

/* Text ids differ between profiles, so a site is known by its strings. They hold no newline. */
static struct meter_site *find_site(struct meter *meter, const struct profile *profile,
                                    struct site site)
{
    const char *function = profile_string(profile, site.function);
    const char *file = profile_string(profile, site.file);
    char *identity = memory_format("%s\n%s\n%" PRIu32, function, file, site.line);
    uint32_t index = interner_add(&meter->identities, identity, strlen(identity));
    free(identity);
    if (index == meter->sites.count) {
        struct site_name *name = NEW(struct site_name, 1);
        *name =
            (struct site_name){memory_copy_string(function), blame_short_name(function),
                               memory_copy_string(file), reading_place(profile, site), site.line};
        *VECTOR_ADD(&meter->sites) = (struct meter_site){.name = name};
    }
    meter->sites.at[index].site = site;
    return &meter->sites.at[index];
}

static void count(struct meter *meter, struct reading *reading, enum counter counter, int type)
{
    gauge_free(&reading->report.gauge);
    gauge_init(&reading->report.gauge, &reading->profile, type);
    struct list sites = lists_sites(&reading->report);
    for (size_t i = 0; i < sites.entries.count; i++)
        find_site(meter, &reading->profile, sites.entries.at[i].site)->now[counter] +=
            (double)sites.entries.at[i].amount.value;
    free(sites.entries.at);
    if (counter == LIVE_BYTES)
        reading->live_stacks = lists_stacks(&reading->report);
    else if (counter == ALLOCATED_BYTES)
        reading->allocating_stacks = lists_stacks(&reading->report);
}

static void work_out(const struct meter_site *site, const bool *known, int64_t span,
                     double *figures)
{
    double rates[COUNTER_COUNT];
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        rates[i] = known[i] && span > 0
                       ? (site->now[i] - site->before[i]) * (double)SECOND / (double)span
                       : NAN;
    figures[MEASURE_LIVE] = site->now[LIVE_BYTES];
    figures[MEASURE_BLOCKS] = known[LIVE_BLOCKS] ? site->now[LIVE_BLOCKS] : NAN;
    figures[MEASURE_GROWTH] = site->now[LIVE_BYTES] - site->first_live;
    figures[MEASURE_GROWTH_RATE] = rates[LIVE_BYTES];
    figures[MEASURE_ALLOCATION_RATE] = rates[ALLOCATIONS];
    figures[MEASURE_BYTE_RATE] = rates[ALLOCATED_BYTES];
}

static void add_sites(struct meter *meter, struct reading *reading, const bool *known)
{
    struct meter_site total = {0};
    for (size_t i = 0; i < meter->sites.count; i++) {
        struct meter_site *site = &meter->sites.at[i];
        if (reading->span == 0)
            site->first_live = site->now[LIVE_BYTES];
        total.first_live += site->first_live;
        for (size_t j = 0; j < COUNTER_COUNT; j++) {
            total.before[j] += site->before[j];
            total.now[j] += site->now[j];
        }
        struct site_figures entry = {.name = site->name, .site = site->site};
        work_out(site, known, reading->span, entry.figures);
        bool matters = site->now[ALLOCATIONS] != 0;
        for (size_t j = 0; j < MEASURE_COUNT; j++)
            matters |= fabs(entry.figures[j]) > 0;
        if (matters)
            *VECTOR_ADD(&reading->sites) = entry;
        memcpy(site->before, site->now, sizeof site->now);
        memset(site->now, 0, sizeof site->now);
        site->site = (struct site){0};
    }
    work_out(&total, known, reading->span, reading->totals);
}

struct reading *reading_make(struct meter *meter, struct profile *profile)
{
    bool goes_on = meter->has_begun && profile_start(profile) == meter->start &&
                   profile->time >= meter->last_time;
    if (goes_on && profile->time == meter->last_time) {
        profile_free(profile);
        return NULL;
    }
    if (!goes_on) {
        meter->began_again = meter->has_begun;
        meter->has_begun = true;
        meter->start = profile_start(profile);
        meter->first_time = meter->last_time = profile->time;
    }
    struct reading *reading = NEW(struct reading, 1);
    reading->profile = *profile;
    reading->watched = (int64_t)((uint64_t)profile->time - (uint64_t)meter->first_time);
    reading->span = (int64_t)((uint64_t)profile->time - (uint64_t)meter->last_time);
    reading->began_again = meter->began_again;
    meter->last_time = profile->time;
    *profile = (struct profile){0};

    report_init(&reading->report, &reading->profile, 0, meter->blame);
    bool known[COUNTER_COUNT];
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++) {
        int type = profile_find_type(&reading->profile, TYPES[counter]);
        known[counter] = type >= 0;
        if (known[counter])
            count(meter, reading, counter, type);
    }
    add_sites(meter, reading, known);
    return reading;
}

void reading_free(struct reading *reading)
{
    if (reading == NULL)
        return;
    free(reading->live_stacks.entries.at);
    free(reading->allocating_stacks.entries.at);
    free(reading->sites.at);
    report_free(&reading->report);
    profile_free(&reading->profile);
    free(reading);
}
