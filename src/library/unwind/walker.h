/* Takes the calling thread's stack, as fast as it can. One walker for each thread; for hooks.
 *
 * A walker keeps the previous stack. It checks from the root down how much of that still stands,
 * steps by cached rules only through the frames that are new, and joins the two. Joining is exact:
 * every register and stack slot that a whole walk would have used is compared.
 *
 * It keeps errno and uses little of the thread's stack, as slow work runs on a stack of its own. */
#pragma once

#include "common/base/options.h"
#include "library/unwind/memo.h"
#include "library/unwind/rules.h"
#include "library/unwind/trace.h"

/* What the walkers of one ledger share. */
struct unwinder {
    struct rules rules;
    struct modules modules;
    enum unwinder_kind kind;
    uint32_t depth;
};

/* A frame of the saved stack. Level 0 stands for the root. */
struct level {
    uintptr_t sp;
    uintptr_t pc;
    uintptr_t fp;
    uint64_t hash; /* of the stack down to here */
    uint32_t frame;
    uint32_t context; /* 0 until someone needs it */
    bool needs_fp;    /* the way from here to the root depends on fp */
};

/* A slot, other than a return address, that the step from a level read. */
struct witness {
    const uintptr_t *slot;
    uintptr_t value;
    uint32_t level;
};

struct new_frame {
    struct registers at;
    rule rule;
};

struct walker {
    struct unwinder *unwinder;
    struct bounds bounds;
    struct level *levels; /* one beyond the last has sp 0 */
    struct witness *witnesses;
    struct new_frame *new_frames;
    uint32_t leaf; /* the last level */
    uint32_t witness_count;
    bool by_rules;
    bool traced; /* the last stack is in `trace`, not in the levels */
    struct memos *memos;
    struct registers recalled; /* of the last stack if a memo gave it; otherwise sp is 0 */
    struct trace trace;
    struct trace reference;
    char *side_stack_top;
};

bool unwinder_init(struct unwinder *unwinder, struct ledger *ledger, struct arena *arena,
                   const struct options *options, bool (*watch)(uintptr_t block));

/* Call when a watched block is freed. If it returns true, every walker must be refreshed. */
bool unwinder_unload(struct unwinder *unwinder, uintptr_t block);

/* What walker_init takes from the arena. */
size_t walker_size(const struct unwinder *unwinder);

bool walker_init(struct walker *walker, struct unwinder *unwinder, struct arena *arena);

/* Gives the walker to the calling thread. */
void walker_adopt(struct walker *walker);

/* Forgets the saved stack, and notices whether libunwind has been loaded. */
void walker_refresh(struct walker *walker);

/* Takes the stack that starts with these registers, and returns its hash. */
uint64_t walker_walk(struct walker *walker, uintptr_t pc, uintptr_t sp, uintptr_t fp);

/* The context of the stack last taken, or 0 if the ledger has no room for it. */
uint32_t walker_context(struct walker *walker);
