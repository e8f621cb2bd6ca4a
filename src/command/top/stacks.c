#include "command/top/stacks.h"

#include "command/report/report.h"
#include "command/top/table.h"

#include <string.h>

enum { MAX_STACKS = 20 };

PRINTF_LIKE(2) static void add_heading(stack_lines *lines, const char *format, ...)
{
    if (lines->count > 0)
        *VECTOR_ADD(lines) =
            (struct stack_line){STACK_HEADING, memory_copy_string(""), memory_copy_string("")};
    va_list arguments;
    va_start(arguments, format);
    *VECTOR_ADD(lines) = (struct stack_line){STACK_HEADING, memory_format_list(format, arguments),
                                             memory_copy_string("")};
    va_end(arguments);
}

static void add_frames(stack_lines *lines, const struct top_reading *reading, uint32_t stack)
{
    struct query_frames frames = query_frames_of(&reading->query, stack);
    for (size_t i = 0; i < frames.count; i++)
        *VECTOR_ADD(lines) = (struct stack_line){
            i < frames.blamed ? STACK_WRAPPER : STACK_FRAME,
            report_short_name(profile_string(&reading->profile, frames.at[i].function)),
            report_place(&reading->profile, frames.at[i]),
        };
    free(frames.at);
}

void stacks_describe(stack_lines *lines, const struct top_reading *reading, struct site site,
                     bool by_live)
{
    stacks_free(lines);
    ranking stacks = by_live ? reading->live_stacks : reading->allocating_stacks;
    const char *meaning = by_live ? "live" : "allocated so far";
    size_t count = 0;
    double rest = 0;
    for (size_t i = 0; i < stacks.count; i++) {
        const struct ranking_entry *entry = &stacks.at[i];
        double bytes = (double)entry->amount.value;
        if (memcmp(&entry->site, &site, sizeof site) != 0)
            continue;
        if (++count > MAX_STACKS) {
            rest += bytes;
            continue;
        }
        add_heading(lines, "Stack %zu: %s %s", count,
                    table_figure(reading, MEASURE_LIVE, bytes).text, meaning);
        add_frames(lines, reading, entry->stack);
    }
    if (count > MAX_STACKS)
        add_heading(lines, "%zu more: %s %s", count - MAX_STACKS,
                    table_figure(reading, MEASURE_LIVE, rest).text, meaning);
    if (count == 0)
        add_heading(lines, "Nothing %s", meaning);
}

void stacks_free(stack_lines *lines)
{
    for (size_t i = 0; i < lines->count; i++) {
        free(lines->at[i].text);
        free(lines->at[i].place);
    }
    free(lines->at);
    *lines = (stack_lines){0};
}
