#include "command/analyze/calls.h"

#include "command/analyze/query.h"
#include "common/base/assert.h"

struct calls calls_make(struct profile *profile)
{
    struct calls calls = {.profile = profile, .by_stack = NEW(uint32_t, profile->stacks.count)};
    *VECTOR_ADD(&calls.list) = (struct call){.name = profile_text(profile, "all")};
    return calls;
}

void calls_free(struct calls *calls)
{
    free(calls->list.at);
    free(calls->by_stack);
    free(calls->pending.at);
    map_free(&calls->children);
    map_free(&calls->by_start);
}

uint32_t calls_child(struct calls *calls, uint32_t parent, text_id name)
{
    ASSERT(parent < calls->list.count);
    uint32_t *slot = map_slot(&calls->children, map_pair(parent, name));
    if (*slot == 0) {
        *slot = (uint32_t)calls->list.count;
        *VECTOR_ADD(&calls->list) = (struct call){parent, name};
    }
    return *slot;
}

uint32_t calls_add_stack(struct calls *calls, uint32_t start, uint32_t stack)
{
    const struct profile *profile = calls->profile;
    if (stack == 0)
        return calls_child(calls, start, profile_text(calls->profile, QUERY_NO_STACK));
    uint32_t call = 0;
    for (; stack != 0; stack = profile->stacks.at[stack].caller) {
        call = start == 0 ? calls->by_stack[stack]
                          : map_find(&calls->by_start, map_pair(start, stack));
        if (call != 0)
            break;
        *VECTOR_ADD(&calls->pending) = stack;
    }
    call = call != 0 ? call : start;
    while (calls->pending.count > 0) {
        stack = calls->pending.at[--calls->pending.count];
        const struct location *location = profile_location_of(profile, stack);
        const struct line *lines = &profile->lines.at[location->first_line];
        for (uint32_t i = location->line_count; i-- > 0;)
            call = calls_child(calls, call, profile_function_at(profile, lines[i].function)->name);
        *(start == 0 ? &calls->by_stack[stack]
                     : map_slot(&calls->by_start, map_pair(start, stack))) = call;
    }
    return call;
}
