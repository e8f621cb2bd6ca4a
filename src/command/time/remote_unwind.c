#include "command/time/remote_unwind.h"

#include "command/time/expression.h"
#include "common/ledger/contexts.h"

#include <string.h>
#include <sys/uio.h>

enum { WORD = sizeof(uint64_t), WINDOW = 16 * 1024, LONGEST_SEARCH = 128 * 1024, OWN_FRAMES = 64 };

#define BIT(number) (1U << (number))

struct cursor {
    struct walker *walker;
    struct walk_registers registers;
    struct walk_stack stack;
    bool is_in_call;
    bool is_guess; /* the latest step's caller */
    bool ran_out;  /* of the copy */
};

static bool read_word(void *argument, uint64_t address, uint64_t *word)
{
    struct cursor *cursor = argument;
    struct walk_stack *stack = &cursor->stack;
    if (stack->thread != 0 &&
        (address < stack->start || address - stack->start + WORD > stack->size)) {
        stack->start = address - address % OS_PAGE;
        stack->bytes = cursor->walker->window;
        ssize_t size =
            process_vm_readv(stack->thread, &(struct iovec){cursor->walker->window, WINDOW}, 1,
                             &(struct iovec){(void *)stack->start, WINDOW}, 1, 0);
        stack->size = size > 0 ? (uint64_t)size : 0;
    }
    uint64_t offset = address - stack->start;
    if (offset > stack->size || stack->size - offset < WORD) {
        cursor->ran_out = stack->thread == 0 && stack->size > WINDOW && offset < MIB;
        return false;
    }
    memcpy(word, stack->bytes + offset, WORD);
    return true;
}

static void restore(struct cursor *cursor, struct walk_registers *caller, int number,
                    uint64_t address)
{
    if (read_word(cursor, address, &caller->values[number]))
        caller->known |= BIT(number);
    else
        caller->known &= ~BIT(number);
}

enum callee { CALLEE_NONE, CALLEE_OTHER, CALLEE_ANY, CALLEE_THIS };

/* What was called, if `address` is a return address. */
static enum callee callee_before(struct layout *layout, uint64_t address, uint64_t function)
{
    const struct region *region = layout_peek(layout, address);
    if (region == NULL || region->binary == NULL)
        return region != NULL ? CALLEE_ANY : CALLEE_NONE;
    const unsigned char *bytes =
        binary_bytes(region->binary, address - region->bias - CPU_LONGEST_CALL, CPU_LONGEST_CALL);
    int64_t distance = 0;
    enum call_kind kind = bytes != NULL ? cpu_call_ending(bytes, &distance) : CALL_NONE;
    if (kind != CALL_DIRECT)
        return kind == CALL_NONE ? CALLEE_NONE : CALLEE_ANY;
    uint64_t target = address + (uint64_t)distance;
    bytes = binary_bytes(region->binary, target - region->bias, CPU_STUB);
    return target == function                    ? CALLEE_THIS
           : bytes != NULL && cpu_is_stub(bytes) ? CALLEE_ANY
                                                 : CALLEE_OTHER;
}

/* The kernel does not tell a sleeping thread's frame pointer. It points just below the function's
 * return address, which should lie above the variables and saved registers. */
static bool find_frame_pointer(struct cursor *cursor, struct region region, uint64_t address,
                               const struct step *step)
{
    uint64_t function = binary_function(region.binary, address - region.bias);
    const unsigned char *prologue = binary_bytes(region.binary, function, CPU_PROLOGUE);
    int lowest = -2 * WORD;
    for (int i = 0; i < QUEUE_REGISTERS; i++)
        lowest = MIN(lowest, step->saved[i]);
    uint64_t expected = cursor->registers.values[CPU_SP] + (uint64_t)(-lowest - 2 * WORD) +
                        (prologue != NULL ? cpu_frame_size(prologue) : 0);
    uint64_t found = 0;
    uint64_t caller;
    cursor->is_guess = true;
    for (uint64_t at = expected; cursor->is_guess && at - expected < LONGEST_SEARCH &&
                                 read_word(cursor, at + WORD, &caller);
         at += WORD) {
        enum callee callee = callee_before(cursor->walker->layout, caller, region.bias + function);
        bool is_sure = callee == CALLEE_THIS || (callee == CALLEE_ANY && at == expected);
        /* Another function may have jumped to this one, or left its address here long ago. */
        if (is_sure ||
            (found == 0 && (callee == CALLEE_ANY || (callee == CALLEE_OTHER && at == expected))))
            found = at;
        cursor->is_guess = !is_sure;
    }
    cursor->registers.values[CPU_FP] = found;
    return found != 0;
}

static bool step_simply(struct cursor *cursor, const struct step *step)
{
    struct walk_registers *registers = &cursor->registers;
    uint64_t top = registers->values[step->base] + (uint64_t)step->offset;
    if (top <= registers->values[CPU_SP])
        return false;
    for (int i = 0; i < QUEUE_REGISTERS; i++)
        if (step->saved[i] != 0)
            restore(cursor, registers, i, top + (uint64_t)step->saved[i]);
    registers->values[CPU_SP] = top;
    return true;
}

static bool step_by_expressions(struct cursor *cursor, Dwarf_Frame *frame)
{
    struct walk_registers caller = cursor->registers;
    struct machine machine = {cursor->registers.values, cursor->registers.known, read_word, cursor,
                              0};
    Dwarf_Op room[3];
    Dwarf_Op *operations;
    size_t count;
    struct outcome outcome;
    if (frame == NULL || dwarf_frame_cfa(frame, &operations, &count) != 0 ||
        !expression_run(&machine, operations, count, &outcome))
        return false;
    caller.values[CPU_SP] = machine.frame_address = outcome.number;
    for (int i = 0; i < QUEUE_REGISTERS; i++) {
        if (dwarf_frame_register(frame, i, room, &operations, &count) != 0 || count == 0)
            continue;
        if (!expression_run(&machine, operations, count, &outcome)) {
            caller.known &= ~BIT(i);
        } else if (outcome.is_value) {
            caller.values[i] = outcome.number;
            caller.known |= BIT(i);
        } else {
            restore(cursor, &caller, i, outcome.number);
        }
    }
    bool is_signal;
    dwarf_frame_info(frame, NULL, NULL, &is_signal);
    cursor->is_in_call = !is_signal;
    cursor->registers = caller;
    return true;
}

static bool step_by_frame_pointer(struct cursor *cursor)
{
    static const struct step usual = {
        STEP_SIMPLE, CPU_FP, 2 * WORD, {[CPU_FP] = -2 * WORD, [CPU_PC] = -WORD}};
    cursor->is_guess = true;
    cursor->registers.known &= BIT(CPU_FP) | BIT(CPU_SP);
    bool stepped = (cursor->registers.known & BIT(CPU_FP)) && step_simply(cursor, &usual);
    cursor->ran_out = false;
    return stepped;
}

/* Returns 0 if there is a caller, or else how the stack ends. */
static enum ledger_root step_out(struct cursor *cursor, struct region region, uint64_t address)
{
    struct step step = region.binary != NULL ? binary_step(region.binary, address - region.bias)
                                             : (struct step){.kind = STEP_NONE};
    cursor->is_guess = cursor->ran_out = false;
    cursor->is_in_call = true;
    bool stepped;
    /* The loader's entry point has no information. */
    if (step.kind == STEP_LAST ||
        (step.kind == STEP_NONE && region.binary != NULL && region.binary->role == ROLE_LOADER))
        return ROOT_COMPLETE;
    if (step.kind == STEP_NONE) {
        stepped = step_by_frame_pointer(cursor);
    } else if (step.kind == STEP_SIMPLE) {
        stepped = ((cursor->registers.known & BIT(step.base)) ||
                   (step.base == CPU_FP && find_frame_pointer(cursor, region, address, &step))) &&
                  step_simply(cursor, &step);
    } else {
        Dwarf_Frame *frame = binary_frame(region.binary, address - region.bias);
        stepped = step_by_expressions(cursor, frame);
        free(frame);
    }
    uint32_t needed = BIT(CPU_PC) | BIT(CPU_SP);
    if (stepped && (cursor->registers.known & needed) == needed)
        return cursor->registers.values[CPU_PC] != 0 ? 0
               : cursor->is_guess                    ? ROOT_INCOMPLETE
                                                     : ROOT_COMPLETE;
    cursor->is_guess = false;
    return cursor->ran_out ? ROOT_TRUNCATED : ROOT_INCOMPLETE;
}

/* Our hooks are left out where they only pass a call on. Their own work gets one frame. */
static enum ledger_root collect(struct cursor *cursor)
{
    enum binary_role callee = ROLE_PLAIN;
    struct walker *walker = cursor->walker;
    for (uint32_t count = 0;
         walker->frames.count < walker->depth && count < walker->depth + OWN_FRAMES; count++) {
        uint64_t address = cursor->registers.values[CPU_PC] - cursor->is_in_call;
        const struct region *found = layout_find(walker->layout, address);
        if (found == NULL)
            return ROOT_INCOMPLETE;
        struct region region = *found;
        enum ledger_root root = step_out(cursor, region, address);
        enum binary_role role = region.binary != NULL ? region.binary->role : ROLE_PLAIN;
        if (role != ROLE_OURS) {
            *VECTOR_ADD(&walker->frames) =
                layout_frame(walker->layout, &region, address, cursor->is_guess);
        } else if (count == 0 || callee == ROLE_UNWINDER) {
            walker->frames.count = 0;
            *VECTOR_ADD(&walker->frames) = layout_own_frame(walker->layout);
        }
        callee = role;
        if (root != 0)
            return root;
    }
    return ROOT_TRUNCATED;
}

struct walk_result walk(struct walker *walker, struct walk_registers registers,
                        struct walk_stack stack, bool is_in_call)
{
    if (stack.thread != 0 && walker->window == NULL)
        walker->window = NEW(unsigned char, WINDOW);
    walker->frames.count = 0;
    enum ledger_root root =
        collect(&(struct cursor){walker, registers, stack, .is_in_call = is_in_call});
    uint32_t context = root;
    for (size_t i = walker->frames.count; i-- > 0;)
        context = walker->frames.at[i] != 0
                      ? contexts_child(walker->layout->ledger, context, walker->frames.at[i])
                      : 0;
    return context != 0 ? (struct walk_result){context, root}
                        : (struct walk_result){ROOT_UNKNOWN, ROOT_UNKNOWN};
}

void walk_free(struct walker *walker)
{
    free(walker->frames.at);
    free(walker->window);
}
