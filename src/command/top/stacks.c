#include "command/top/stacks.h"

#include "command/top/table.h"

#include <string.h>

enum { MOST_STACKS = 20 };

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

static void add_frames(stack_lines *lines, const struct reading *reading, uint32_t stack)
{
    size_t count;
    uint32_t *frames = lists_lines_of(&reading->profile, stack, &count);
    bool reached_site = false;
    for (size_t i = 0; i < count; i++) {
        struct site frame = lists_site_at(&reading->report, frames[i]);
        reached_site |= frames[i] + 1 == reading->report.blame.lines[stack];
        *VECTOR_ADD(lines) = (struct stack_line){
            reached_site ? STACK_FRAME : STACK_WRAPPER,
            blame_short_name(profile_string(&reading->profile, frame.function)),
            reading_place(&reading->profile, frame),
        };
    }
    free(frames);
}

void stacks_describe(stack_lines *lines, const struct reading *reading, struct site site,
                     bool by_live)
{
    stacks_free(lines);
    const struct list *stacks = by_live ? &reading->live_stacks : &reading->allocating_stacks;
    const char *meaning = by_live ? "live" : "allocated so far";
    size_t count = 0;
    double rest = 0;
    for (size_t i = 0; i < stacks->entries.count; i++) {
        const struct entry *entry = &stacks->entries.at[i];
        double bytes = (double)entry->amount.value;
        if (memcmp(&entry->site, &site, sizeof site) != 0)
            continue;
        if (++count > MOST_STACKS) {
            rest += bytes;
            continue;
        }
        add_heading(lines, "Stack %zu: %s %s", count,
                    table_figure(reading, MEASURE_LIVE, bytes).text, meaning);
        add_frames(lines, reading, entry->stack);
    }
    if (count > MOST_STACKS)
        add_heading(lines, "%zu more: %s %s", count - MOST_STACKS,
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
