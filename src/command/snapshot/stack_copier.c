#include "command/snapshot/stack_copier.h"

#include "command/profile/older_stacks.h"
#include "command/symbol/location.h"

struct copied_stack {
    uint32_t stamp;
    uint32_t stack;
};

struct stack_step {
    struct stack_id id;
    uint32_t frame;
};

static uint32_t add_stack(struct profile *profile, uint32_t caller, uint32_t location)
{
    *VECTOR_ADD(&profile->stacks) = (struct stack){caller, location};
    return (uint32_t)profile->stacks.count - 1;
}

static uint32_t location_of(struct stack_copier *copier, uint32_t frame)
{
    uint32_t count = MAX(copier->code->reader->counts[LEDGER_FRAMES], (uint32_t)ROOTS_END);
    if (copier->locations == NULL)
        copier->locations = NEW(uint32_t, count);
    if (frame == 0 || frame >= count)
        frame = ROOT_UNKNOWN;
    if (copier->locations[frame] == 0)
        copier->locations[frame] = host_code_add_location(copier->code, copier->profile, frame);
    return copier->locations[frame];
}

static uint32_t root_stack(struct stack_copier *copier, enum ledger_root root)
{
    if (root != ROOT_COMPLETE && copier->roots[root] == 0)
        copier->roots[root] = add_stack(copier->profile, 0, location_of(copier, root));
    return copier->roots[root];
}

static uint32_t older_stack(struct stack_copier *copier)
{
    if (copier->older == 0) {
        copier->older = add_stack(copier->profile, 0, profile_add_location(copier->profile, 0, 0));
        profile_add_line(copier->profile, location_marker(copier->profile, OLDER_STACKS));
    }
    return copier->older;
}

/* Returns 0 if the stack is not in the ledger. */
static uint32_t copy(struct stack_copier *copier, struct stack_id id)
{
    const struct reader *reader = copier->code->reader;
    if (id.context < ROOTS_END)
        return root_stack(copier, id.context > ROOT_COMPLETE ? id.context : ROOT_UNKNOWN);
    if (id.context >= reader->counts[LEDGER_CONTEXTS] || id.stamp == 0)
        return 0;
    if (copier->by_context == NULL)
        copier->by_context = NEW(struct copied_stack, reader->counts[LEDGER_CONTEXTS]);
    copier->path.count = 0;
    while (id.context >= ROOTS_END && copier->by_context[id.context].stamp != id.stamp) {
        struct stack_step *step = VECTOR_ADD(&copier->path);
        step->id = id;
        if (!reader_step_out(reader, &id, &step->frame) || copier->path.count > UINT16_MAX)
            return 0;
    }
    uint32_t stack = id.context < ROOTS_END ? root_stack(copier, id.context)
                                            : copier->by_context[id.context].stack;
    while (copier->path.count > 0) {
        struct stack_step step = copier->path.at[--copier->path.count];
        stack = add_stack(copier->profile, stack, location_of(copier, step.frame));
        copier->by_context[step.id.context] = (struct copied_stack){step.id.stamp, stack};
    }
    return stack;
}

uint32_t stack_copier_add(struct stack_copier *copier, uint32_t context)
{
    uint32_t stack = copy(copier, reader_stack_id(copier->code->reader, context));
    return stack != 0 ? stack : root_stack(copier, ROOT_UNKNOWN);
}

uint32_t stack_copier_add_if_there(struct stack_copier *copier, struct stack_id stack)
{
    uint32_t copied = stack.context != 0 ? copy(copier, stack) : 0;
    return copied != 0 ? copied : older_stack(copier);
}

uint32_t stack_copier_add_site(struct stack_copier *copier, const struct site_copy *site)
{
    return site->sharing == SITE_OLDER    ? older_stack(copier)
           : site->sharing == SITE_SHARED ? stack_copier_add_if_there(copier, site->stack)
                                          : stack_copier_add(copier, site->stack.context);
}

void stack_copier_free(struct stack_copier *copier)
{
    free(copier->by_context);
    free(copier->locations);
    free(copier->path.at);
}
