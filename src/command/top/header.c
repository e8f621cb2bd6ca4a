#include "command/top/header.h"

#include "command/top/table.h"
#include "command/util/terminal.h"

#include <inttypes.h>

#define LONG_WAIT (2 * SECOND)

static struct figure clock_figure(int64_t nanoseconds)
{
    struct figure figure;
    uint64_t seconds = ((uint64_t)MAX(nanoseconds, 0) + SECOND / 2) / SECOND;
    snprintf(figure.text, sizeof figure.text, "%" PRIu64 ":%02" PRIu64 ":%02" PRIu64,
             seconds / 3600, seconds / 60 % 60, seconds % 60);
    return figure;
}

static struct figure total(const struct reading *reading, enum measure measure)
{
    return table_figure(reading, measure, reading->totals[measure]);
}

static void add_notices(struct header *header, const struct news *news, uint64_t busy_time)
{
    const struct profile *profile = &news->reading->profile;
    if (news->ended)
        *VECTOR_ADD(&header->notices) =
            memory_copy_string("The process has ended. These are the last figures seen.");
    if (news->fault != NULL) {
        char *fault = terminal_escape(news->fault);
        *VECTOR_ADD(&header->notices) = memory_format("These figures are old: %s", fault);
        free(fault);
    }
    if (busy_time >= LONG_WAIT)
        *VECTOR_ADD(&header->notices) =
            memory_format("Waiting for the next profile, for %" PRIu64 " s", busy_time / SECOND);
    for (size_t i = 0; i < profile->comments.count; i++) {
        const char *comment = profile_string(profile, profile->comments.at[i]);
        if (report_is_notice(comment) && profile_comment_value(comment, "sample") == NULL)
            *VECTOR_ADD(&header->notices) = memory_copy_string(comment);
    }
    if (profile_find_comment(profile, "processes") != NULL)
        *VECTOR_ADD(&header->notices) =
            memory_copy_string("Rates are rough, as each process is read at its own time.");
    if (news->reading->report.gauge.estimated)
        *VECTOR_ADD(&header->notices) =
            memory_format("~ marks estimates, from one sample in about %s.",
                          amount_figure(profile->period, "bytes").text);
    if (news->reading->began_again)
        *VECTOR_ADD(&header->notices) =
            memory_copy_string("The counters were cleared, so times and growth began again.");
}

struct header header_make(const struct news *news, uint64_t busy_time)
{
    const struct reading *reading = news->reading;
    const char *pid = profile_find_comment(&reading->profile, "pid");
    struct header header = {
        .title = report_title(&reading->report),
        .process = pid != NULL ? memory_format("pid %s, up %s", pid,
                                               clock_figure(reading->profile.duration).text)
                               : memory_copy_string(""),
    };
    header.totals[0] =
        memory_format("Live %s in %s blocks; growth %s in %s", total(reading, MEASURE_LIVE).text,
                      total(reading, MEASURE_BLOCKS).text, total(reading, MEASURE_GROWTH).text,
                      clock_figure(reading->watched).text);
    header.totals[1] =
        reading->span == 0
            ? memory_copy_string("Rates need a second profile")
            : memory_format("Last %.2f s: growth %s/s; %s allocations/s, of %s/s",
                            (double)reading->span / 1e9, total(reading, MEASURE_GROWTH_RATE).text,
                            total(reading, MEASURE_ALLOCATION_RATE).text,
                            total(reading, MEASURE_BYTE_RATE).text);
    add_notices(&header, news, busy_time);
    return header;
}

void header_free(struct header *header)
{
    free(header->title);
    free(header->process);
    for (size_t i = 0; i < HEADER_TOTALS; i++)
        free(header->totals[i]);
    for (size_t i = 0; i < header->notices.count; i++)
        free(header->notices.at[i]);
    free(header->notices.at);
}
