#include "command/time/remote_unwind.h"

#include "common/ledger/contexts.h"

enum { MAX_HIDDEN_FRAMES = 64 };

/* Frames of our hooks are left out where they only pass a call on. A sample of their own work, or
 * of libunwind's on their behalf, gets one frame for all of it. */
static enum ledger_root collect_frames(struct remote_unwinder *unwinder,
                                       struct remote_cursor *cursor)
{
    enum code_role callee = CODE_OTHER;
    for (uint32_t count = 0; unwinder->frames.count < unwinder->max_depth &&
                             count < unwinder->max_depth + MAX_HIDDEN_FRAMES;
         count++) {
        uint64_t address = cursor->registers.values[CPU_PC] - cursor->is_in_call;
        const struct code_range *found = code_map_find(unwinder->code, address);
        if (found == NULL)
            return ROOT_INCOMPLETE;
        struct code_range range = *found;
        enum ledger_root root = cursor_step_out(cursor, range, address);
        enum code_role role = range.file != NULL ? range.file->role : CODE_OTHER;
        if (role != CODE_PROFILER) {
            *VECTOR_ADD(&unwinder->frames) =
                stack_table_frame(unwinder->stacks, &range, address, cursor->is_guess);
        } else if (count == 0 || callee == CODE_LIBUNWIND) {
            unwinder->frames.count = 0;
            *VECTOR_ADD(&unwinder->frames) = stack_table_profiler_frame(unwinder->stacks);
        }
        callee = role;
        if (root != 0)
            return root;
    }
    return ROOT_TRUNCATED;
}

struct unwound_stack remote_unwind(struct remote_unwinder *unwinder,
                                   struct dwarf_registers registers, struct stack_memory stack,
                                   bool is_in_call)
{
    unwinder->frames.count = 0;
    struct remote_cursor cursor = {unwinder->code, registers, stack, unwinder->window,
                                   .is_in_call = is_in_call};
    enum ledger_root root = collect_frames(unwinder, &cursor);
    uint32_t context = root;
    for (size_t i = unwinder->frames.count; i-- > 0;)
        context = unwinder->frames.at[i] != 0
                      ? intern_context(&unwinder->stacks->contexts, context, unwinder->frames.at[i])
                      : 0;
    return context != 0 ? (struct unwound_stack){context, root} : UNKNOWN_STACK;
}
