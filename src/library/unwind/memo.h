/* A thread's memory of whole stacks that keep coming back, by where they start. For hooks.
 *
 * A walk is a chain of dependent loads. A memo lists the words that the walk read, which can be
 * compared all at once: if each is as it was, the stack is the same. */
#pragma once

#include "common/base/compiler.h"
#include "common/base/hash.h"
#include "common/cpu/cpu.h"

#include <stdbool.h>

enum { MEMO_BITS = 6, MEMO_WORDS = 40, MEMO_STREAK = 4 };

struct memo {
    uintptr_t sp; /* 0 until the same stack has come MEMO_STREAK times in a row */
    uintptr_t fp;
    uint64_t hash;
    uint32_t streak;
    uint16_t count;
    bool needs_fp;
};

struct memo_word {
    const uintptr_t *slot;
    uintptr_t value;
};

/* The heads lie apart from the words, as most walks of a varied program touch only a head. */
struct memos {
    struct memo heads[1 << MEMO_BITS];
    struct memo_word words[1 << MEMO_BITS][MEMO_WORDS];
};

ALWAYS_INLINE size_t memo_index(struct registers at)
{
    return (at.pc + (at.sp << 16)) * HASH_GOLDEN >> (64 - MEMO_BITS);
}

ALWAYS_INLINE bool memo_holds(const struct memos *memos, size_t index, struct registers at)
{
    const struct memo *memo = &memos->heads[index];
    if (memo->sp != at.sp)
        return false;
    uintptr_t difference = memo->needs_fp ? memo->fp ^ at.fp : 0;
    const struct memo_word *words = memos->words[index];
    /* The count is even. */
    for (const struct memo_word *word = words; word != words + memo->count; word += 2)
        difference |= (*word[0].slot ^ word[0].value) | (*word[1].slot ^ word[1].value);
    return difference == 0;
}
