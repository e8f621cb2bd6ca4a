/* libunwind takes one step from registers that hold symbols instead of addresses. A load from a
 * symbol yields a new symbol, so the registers afterwards spell out where they came from. */
#include "library/unwind/learn.h"

#include "common/base/os.h"
#include "library/unwind/stepper.h"

#include <string.h>

/* No address has bits this high. The zero point is odd, so that rounding shows as an odd offset. */
enum { SYMBOL_SHIFT = 56, FIRST_LOAD = CPU_REGISTERS, MOST_LOADS = 16 };
#define ZERO_POINT (((uintptr_t)1 << 40) + 1)

struct lesson {
    struct stepper stepper;
    uintptr_t loads[MOST_LOADS]; /* the address of each */
    unsigned load_count;
};

static uintptr_t symbol(unsigned number)
{
    return (uintptr_t)(number + 1) << SYMBOL_SHIFT | ZERO_POINT;
}

static unsigned number_of(uintptr_t value)
{
    return (unsigned)(value >> SYMBOL_SHIFT) - 1;
}

static bool read_symbol(struct stepper *stepper, uintptr_t address, uintptr_t *value)
{
    struct lesson *lesson = (struct lesson *)stepper;
    if (address >> SYMBOL_SHIFT == 0) {
        /* An unwind table in a segment apart from its code. */
        if (!os_readable(address))
            return false;
        memcpy(value, (const void *)address, sizeof *value);
        return true;
    }
    if (lesson->load_count == MOST_LOADS)
        return false;
    lesson->loads[lesson->load_count] = address;
    *value = symbol(FIRST_LOAD + lesson->load_count++);
    return true;
}

/* The address that `value` was loaded from, or 0. */
static uintptr_t source_of(const struct lesson *lesson, uintptr_t value)
{
    unsigned load = number_of(value) - FIRST_LOAD;
    return load < lesson->load_count && value == symbol(FIRST_LOAD + load) ? lesson->loads[load]
                                                                           : 0;
}

static rule interpret(const struct lesson *lesson, struct registers caller)
{
    uintptr_t return_slot = caller.sp - WORD;
    uintptr_t fp_slot = source_of(lesson, caller.fp);
    uintptr_t cfa_slot = source_of(lesson, caller.sp);
    if (source_of(lesson, caller.pc) != return_slot)
        return RULE_HARD;
    if (cfa_slot != 0)
        return fp_slot == symbol(CPU_FP) ? rule_make(RULE_REALIGNED, fp_slot - cfa_slot, 0)
                                         : RULE_HARD;

    unsigned base = number_of(caller.sp);
    bool fp_kept = caller.fp == symbol(CPU_FP);
    if ((base != CPU_SP && base != CPU_FP) || (!fp_kept && fp_slot == return_slot))
        return RULE_HARD;
    return rule_make(base == CPU_SP ? RULE_FROM_SP : RULE_FROM_FP, caller.sp - symbol(base),
                     fp_kept ? 0 : return_slot - fp_slot);
}

rule learn_rule(uintptr_t return_address)
{
    struct lesson lesson;
    lesson.load_count = 0;
    lesson.stepper.read = read_symbol;
    for (unsigned i = 0; i < CPU_REGISTERS; i++)
        lesson.stepper.registers[i] = i == CPU_PC ? return_address : symbol(i);
    if (!stepper_start(&lesson.stepper, false))
        return RULE_HARD;

    enum stepper_result result = stepper_step(&lesson.stepper);
    struct registers caller;
    if (result == STEPPER_STEPPED && stepper_position(&lesson.stepper, &caller))
        return interpret(&lesson, caller);
    if (result == STEPPER_UNDESCRIBED)
        return rule_guess();
    return result == STEPPER_OUTERMOST ? RULE_OUTERMOST : RULE_HARD;
}
