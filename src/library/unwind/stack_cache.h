/* One thread's cache of the stacks that keep recurring. For hooks.
 *
 * A walk is a chain of dependent loads. An entry lists the words that the walk read, which the CPU
 * can compare all at once. If none has changed, the stack is the same.
 *
 * The stacks that start at one pc and sp form a tree. Each inner node names the lowest slot in
 * which those below it differ, so a search reads a few slots and then compares with one entry. */
#pragma once

#include "common/base/arena.h"
#include "common/base/hash.h"
#include "common/cpu/cpu.h"

#include <stdalign.h>

enum { STACK_GROUP_WORDS = 4, STACK_FILTER_SLOTS = 256 };

typedef uint64_t word_pair __attribute__((vector_size(2 * sizeof(uint64_t)), may_alias));

/* Slots number the words of a stack upwards. Slot 1 lies just below sp, and holds the pc. */
struct stack_word_group {
    alignas(word_pair) uint32_t slots[STACK_GROUP_WORDS];
    uint64_t values[STACK_GROUP_WORDS];
};

struct cached_stack {
    /* These three are for the walker's caller, and start as 0: the stack's site under one salt. */
    uint64_t salt;
    struct ledger_site *site;
    uint32_t site_index;

    uint32_t size; /* of `groups`, in bytes */
    uintptr_t fp;  /* 0 if the stack does not depend on it */
    uint64_t hash;
    struct stack_word_group groups[]; /* a word may repeat, to fill the last */
};

/* A node of a tree. Its key is made of its parent's entry and the value in its parent's slot, or in
 * a root of its pc and sp. */
struct stack_node {
    uint64_t key;   /* 0: none */
    uint32_t slot;  /* 0 in a leaf */
    uint32_t entry; /* the number of an entry below it; no two inner nodes have the same */
};

enum { STACK_ENTRY_BITS = 15 };

struct stack_cache {
    struct stack_node *nodes; /* a hash table; the entries follow it in one array */
    uint64_t mask;            /* for offsets into the table */
    uint32_t node_count;
    uint32_t used; /* bytes of that array */
    uint32_t bits; /* of its size; 0 until there is one */
    uint32_t misses;
    uint16_t filter[STACK_FILTER_SLOTS]; /* parts of the hashes that have missed lately */
};

void stack_cache_clear(struct stack_cache *cache);

/* Call it for each stack that was not found. Returns whether that is worth adding. */
bool stack_cache_wants(struct stack_cache *cache, uint64_t hash);

/* Makes room for an entry of `count` words, perhaps by dropping all others. The cache grows if
 * `threads` such caches would be small. Returns NULL if there is no room. */
struct cached_stack *stack_cache_begin(struct stack_cache *cache, struct arena *arena,
                                       uint32_t threads, size_t count);

/* Sets one of that entry's words. Set them in order, from the innermost frame on. */
ALWAYS_INLINE void stack_cache_set_word(struct cached_stack *stack, size_t index, uint32_t slot,
                                        uintptr_t value)
{
    stack->groups[index / STACK_GROUP_WORDS].slots[index % STACK_GROUP_WORDS] = slot;
    stack->groups[index / STACK_GROUP_WORDS].values[index % STACK_GROUP_WORDS] = value;
}

/* Makes the entry known. The stack must still be as it was walked. */
void stack_cache_finish(struct stack_cache *cache, struct cached_stack *stack, struct registers at);

ALWAYS_INLINE uintptr_t stack_word(uintptr_t sp, size_t slot)
{
    return ((const uintptr_t *)sp - 2)[slot];
}

/* A key keeps all of sp and all of an entry's number, so a search reads only the stack that it was
 * made for, and always ends. */
ALWAYS_INLINE uint64_t stack_root_key(struct registers at)
{
    return (at.sp << (STACK_ENTRY_BITS + 1)) + (uint16_t)(at.pc | 1U << STACK_ENTRY_BITS);
}

ALWAYS_INLINE uint64_t stack_child_key(const struct stack_node *parent, uintptr_t value)
{
    return (value << (STACK_ENTRY_BITS + 1)) + parent->entry;
}

/* The node with this key, or the empty one where it would go. */
ALWAYS_INLINE struct stack_node *stack_cache_node(const struct stack_cache *cache, uint64_t key)
{
    for (uint64_t at = key * (uint64_t)(int32_t)(HASH_GOLDEN >> 32) >> 30;;
         at += sizeof *cache->nodes) {
        struct stack_node *node = (void *)((char *)cache->nodes + (at & cache->mask));
        if (LIKELY(node->key == key) || node->key == 0)
            return node;
    }
}

ALWAYS_INLINE struct cached_stack *stack_cache_entry(const struct stack_cache *cache, size_t number)
{
    return (struct cached_stack *)&cache->nodes[number];
}

ALWAYS_INLINE bool stack_has_words(const struct cached_stack *stack, uintptr_t sp)
{
    word_pair difference = {0};
    size_t left = stack->size;
    do {
        const struct stack_word_group *group = (const void *)((const char *)stack->groups + left);
        const word_pair *values = (const word_pair *)group[-1].values;
        const uint32_t *slots = group[-1].slots;
        difference |= (word_pair){stack_word(sp, slots[0]), stack_word(sp, slots[1])} ^ values[0];
        difference |= (word_pair){stack_word(sp, slots[2]), stack_word(sp, slots[3])} ^ values[1];
        __asm__("" : "+r"(left)); /* or the compiler would count down a pointer as well */
    } while ((left -= sizeof *stack->groups) != 0);
    return (difference[0] | difference[1]) == 0;
}

/* The only entry that the stack with these registers could match, or NULL. */
ALWAYS_INLINE struct cached_stack *stack_cache_candidate(const struct stack_cache *cache,
                                                         struct registers at)
{
    const struct stack_node *node = stack_cache_node(cache, stack_root_key(at));
    while (node->slot != 0)
        node = stack_cache_node(cache, stack_child_key(node, stack_word(at.sp, node->slot)));
    return LIKELY(node->entry != 0) ? stack_cache_entry(cache, node->entry) : NULL;
}

ALWAYS_INLINE bool stack_matches(const struct cached_stack *stack, struct registers at)
{
    return LIKELY(stack->fp == 0 || stack->fp == at.fp) && LIKELY(stack_has_words(stack, at.sp));
}

/* The entry of the stack that starts with these registers, or NULL. It lasts until the next call
 * to stack_cache_begin or stack_cache_clear. */
ALWAYS_INLINE struct cached_stack *stack_cache_find(const struct stack_cache *cache,
                                                    struct registers at)
{
    struct cached_stack *stack = stack_cache_candidate(cache, at);
    return stack != NULL && stack_matches(stack, at) ? stack : NULL;
}
