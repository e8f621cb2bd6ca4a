/* One thread's cache of the stacks that keep recurring, by their innermost pc and sp. For the
 * walker.
 *
 * A walk is a chain of dependent loads. An entry lists the words that the walk read, which the CPU
 * can compare all at once. If none has changed, the stack is the same. */
#pragma once

#include "common/base/compiler.h"
#include "common/base/hash.h"
#include "common/cpu/cpu.h"

enum { STACK_CACHE_BITS = 6, STACK_CACHE_WORDS = 40, STACK_CACHE_STREAK = 4 };

struct cached_stack {
    uintptr_t sp; /* 0 until the same stack has come STACK_CACHE_STREAK times in a row */
    uintptr_t fp;
    uint64_t hash;
    uint32_t streak;
    uint16_t count; /* of its words; always even */
    bool needs_fp;
};

struct stack_word {
    const uintptr_t *slot;
    uintptr_t value;
};

/* The heads are kept apart from the words, as most walks in a varied program touch only a head. */
struct stack_cache {
    struct stack_word words[1 << STACK_CACHE_BITS][STACK_CACHE_WORDS];
    struct cached_stack heads[1 << STACK_CACHE_BITS];
};

ALWAYS_INLINE size_t stack_cache_index(struct registers at)
{
    return (at.pc + (at.sp << 16)) * HASH_GOLDEN >> (64 - STACK_CACHE_BITS);
}

ALWAYS_INLINE bool stack_cache_matches(const struct stack_cache *cache, size_t index,
                                       struct registers at)
{
    const struct cached_stack *cached = &cache->heads[index];
    if (cached->sp != at.sp)
        return false;
    uintptr_t difference = cached->needs_fp ? cached->fp ^ at.fp : 0;
    const struct stack_word *words = cache->words[index];
    for (const struct stack_word *word = words; word != words + cached->count; word += 2)
        difference |= (*word[0].slot ^ word[0].value) | (*word[1].slot ^ word[1].value);
    return difference == 0;
}
