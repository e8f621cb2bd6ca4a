#include "library/unwind/rule.h"

/* If fp lies further than this from sp, the code is using it for something else. */
#define MAX_GUESSED_FRAME (256 * KIB)

bool rule_step(rule packed, struct registers *at, struct bounds *bounds)
{
    enum rule_kind kind = rule_kind(packed);
    if (kind != RULE_FROM_SP && !rule_uses_fp(packed))
        return false;
    if (kind == RULE_GUESS && (at->fp % WORD != 0 || at->fp - at->sp > MAX_GUESSED_FRAME))
        return false;

    struct registers caller = *at;
    caller.sp = (kind == RULE_FROM_SP ? at->sp : at->fp) + rule_offset(packed);
    uintptr_t fp_slot = rule_saved_fp(packed) != 0 ? caller.sp - WORD - rule_saved_fp(packed) : 0;
    if (kind == RULE_REALIGNED) {
        if (!bounds_read(bounds, at->fp - rule_offset(packed), &caller.sp))
            return false;
        fp_slot = at->fp;
    }
    if (fp_slot != 0 && !bounds_read(bounds, fp_slot, &caller.fp))
        return false;
    if (caller.sp == at->sp || !bounds_read(bounds, caller.sp - WORD, &caller.pc))
        return false;
    *at = caller;
    return true;
}
