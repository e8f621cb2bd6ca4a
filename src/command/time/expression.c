#include "command/time/expression.h"

#include "common/ledger/time_queue.h"

#include <dwarf.h>

enum { DEEPEST = 16 };

static bool from_register(const struct machine *machine, uint64_t number, uint64_t offset,
                          uint64_t *value)
{
    if (number >= QUEUE_REGISTERS || !(machine->known >> number & 1))
        return false;
    *value = machine->registers[number] + offset;
    return true;
}

static bool produce(const struct machine *machine, const Dwarf_Op *operation, uint64_t *value)
{
    unsigned atom = operation->atom;
    if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31)
        return from_register(machine, atom - DW_OP_breg0, operation->number, value);
    if (atom == DW_OP_bregx || atom == DW_OP_regx)
        return from_register(machine, operation->number,
                             atom == DW_OP_bregx ? operation->number2 : 0, value);
    bool is_literal = atom >= DW_OP_lit0 && atom <= DW_OP_lit31;
    *value = is_literal                     ? atom - DW_OP_lit0
             : atom == DW_OP_call_frame_cfa ? machine->frame_address
                                            : operation->number;
    return is_literal || atom == DW_OP_call_frame_cfa ||
           (atom >= DW_OP_const1u && atom <= DW_OP_consts);
}

static bool combine(unsigned atom, uint64_t *left, uint64_t right)
{
    switch (atom) {
    case DW_OP_plus:
        *left += right;
        return true;
    case DW_OP_minus:
        *left -= right;
        return true;
    case DW_OP_mul:
        *left *= right;
        return true;
    case DW_OP_and:
        *left &= right;
        return true;
    case DW_OP_shl:
        *left <<= right % 64;
        return true;
    case DW_OP_ge:
        *left = (int64_t)*left >= (int64_t)right;
        return true;
    default:
        return false;
    }
}

bool expression_run(const struct machine *machine, const Dwarf_Op *operations, size_t count,
                    struct outcome *outcome)
{
    uint64_t stack[DEEPEST] = {0};
    size_t depth = 0;
    outcome->is_value = false;
    for (const Dwarf_Op *at = operations; at != operations + count; at++) {
        outcome->is_value = at->atom == DW_OP_stack_value || at->atom == DW_OP_regx;
        if (depth < DEEPEST && produce(machine, at, &stack[depth]))
            depth++;
        else if (depth > 0 && at->atom == DW_OP_plus_uconst)
            stack[depth - 1] += at->number;
        else if (depth > 1 && combine(at->atom, &stack[depth - 2], stack[depth - 1]))
            depth--;
        else if (at->atom != DW_OP_stack_value &&
                 (at->atom != DW_OP_deref || depth == 0 ||
                  !machine->read(machine->argument, stack[depth - 1], &stack[depth - 1])))
            return false;
    }
    outcome->number = depth > 0 ? stack[depth - 1] : 0;
    return depth > 0;
}
