#include "command/util/numbering.h"

#include <string.h>

enum { MIN_BITS = 6 };

/* There are as many buckets as there is room for keys. */
void numbering_grow(struct numbering *numbering)
{
    numbering->bits = MAX(numbering->bits + 1, (unsigned)MIN_BITS);
    size_t capacity = (size_t)1 << numbering->bits;
    size_t count = numbering->keys.count;
    VECTOR_RESERVE(&numbering->keys, capacity - count);
    free(numbering->buckets);
    numbering->buckets = NEW(uint32_t, capacity);
    for (size_t i = 0; i < count; i++) {
        uint32_t *bucket = numbering_bucket(numbering, numbering->keys.at[i].key);
        numbering->keys.at[i].next = *bucket;
        *bucket = (uint32_t)i + 1;
    }
}

void numbering_clear(struct numbering *numbering)
{
    if (numbering->buckets != NULL)
        memset(numbering->buckets, 0, sizeof *numbering->buckets << numbering->bits);
    numbering->keys.count = 0;
}

void numbering_free(struct numbering *numbering)
{
    free(numbering->keys.at);
    free(numbering->buckets);
    *numbering = (struct numbering){0};
}
