/* Hashes for tables. Usable anywhere. None of them resists an adversary. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define HASH_GOLDEN 0x9e3779b97f4a7c15U

/* Folds one more word into a running hash. One-to-one in each argument. */
static inline uint64_t hash_step(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * HASH_GOLDEN;
    return hash ^ (hash >> 29);
}

static inline uint64_t hash_word(uint64_t word)
{
    return hash_step(hash_step(HASH_GOLDEN, word), 0);
}

static inline uint64_t hash_bytes(const void *bytes, size_t size)
{
    const unsigned char *at = bytes;
    uint64_t hash = hash_word(size);
    uint64_t word;
    for (; size >= sizeof word; size -= sizeof word, at += sizeof word) {
        __builtin_memcpy(&word, at, sizeof word);
        hash = hash_step(hash, word);
    }
    for (word = 0; size > 0; size--)
        word = word << 8 | *at++;
    return hash_step(hash_step(hash, word), 0);
}
