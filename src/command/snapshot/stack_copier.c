#include "command/snapshot/stack_copier.h"

#include "command/profile/older_stacks.h"
#include "command/symbol/location.h"

#include <string.h>

struct copied_stack {
    uint32_t stamp;
    uint32_t stack;
};

struct stack_step {
    struct stack_id id;
    uint32_t frame;
};

ALWAYS_INLINE uint32_t add_stack(struct profile *profile, uint32_t caller, uint32_t location)
{
    *VECTOR_ADD(&profile->stacks) = (struct stack){caller, location};
    return (uint32_t)profile->stacks.count - 1;
}

static NOINLINE uint32_t add_location(struct stack_copier *copier, uint32_t frame)
{
    if (copier->locations == NULL) {
        copier->frame_count = MAX(copier->code->reader->counts[LEDGER_FRAMES], (uint32_t)ROOTS_END);
        copier->locations = NEW(uint32_t, copier->frame_count);
    }
    if (frame == 0 || frame >= copier->frame_count)
        frame = ROOT_UNKNOWN;
    if (copier->locations[frame] == 0)
        copier->locations[frame] = host_code_add_location(copier->code, copier->profile, frame);
    return copier->locations[frame];
}

ALWAYS_INLINE uint32_t location_of(struct stack_copier *copier, uint32_t frame)
{
    uint32_t location = frame < copier->frame_count ? copier->locations[frame] : 0;
    return location != 0 ? location : add_location(copier, frame);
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

static uint32_t find_copy(const struct stack_copier *copier, struct stack_id id)
{
    uint32_t number = numbering_find(&copier->contexts, id.context);
    const struct copied_stack *found = number != 0 ? &copier->copies.at[number - 1] : NULL;
    return found != NULL && found->stamp == id.stamp ? found->stack : 0;
}

/* Returns 0 if the stack is not in the ledger. */
static uint32_t copy(struct stack_copier *copier, struct stack_id id)
{
    const struct reader *reader = copier->code->reader;
    if (id.context < ROOTS_END)
        return root_stack(copier, id.context > ROOT_COMPLETE ? id.context : ROOT_UNKNOWN);
    if (id.context >= reader->counts[LEDGER_CONTEXTS] || id.stamp == 0)
        return 0;
    copier->path.count = 0;
    uint32_t stack = 0;
    while (id.context >= ROOTS_END && (stack = find_copy(copier, id)) == 0) {
        struct stack_step *step = VECTOR_ADD(&copier->path);
        step->id = id;
        if (!reader_step_out(reader, &id, &step->frame) || copier->path.count > MAX_STACK_DEPTH)
            return 0;
    }
    if (id.context < ROOTS_END)
        stack = root_stack(copier, id.context);
    while (copier->path.count > 0) {
        struct stack_step step = copier->path.at[--copier->path.count];
        stack = add_stack(copier->profile, stack, location_of(copier, step.frame));
        numbering_add(&copier->contexts, step.id.context);
        *VECTOR_ADD(&copier->copies) = (struct copied_stack){step.id.stamp, stack};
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

void stack_copier_forget(struct stack_copier *copier)
{
    numbering_clear(&copier->contexts);
    copier->copies.count = 0;
    memset(copier->roots, 0, sizeof copier->roots);
    copier->older = 0;
}

void stack_copier_free(struct stack_copier *copier)
{
    numbering_free(&copier->contexts);
    free(copier->copies.at);
    free(copier->locations);
    free(copier->path.at);
}
