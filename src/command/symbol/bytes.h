/* Reads little-endian numbers from untrusted bytes. Past their end, every number is 0. */
#pragma once

#include "common/base/compiler.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct bytes {
    const unsigned char *at;
    size_t size;
};

/* Moves past up to `size` bytes, and returns them. */
static inline struct bytes bytes_take(struct bytes *bytes, uint64_t size)
{
    struct bytes taken = {bytes->at, MIN(size, bytes->size)};
    if (taken.size > 0)
        *bytes = (struct bytes){bytes->at + taken.size, bytes->size - taken.size};
    return taken;
}

static inline struct bytes bytes_from(struct bytes bytes, uint64_t offset)
{
    bytes_take(&bytes, offset);
    return bytes;
}

static inline uint64_t bytes_number(struct bytes *bytes, size_t width)
{
    uint64_t number = 0;
    struct bytes taken = bytes_take(bytes, width);
    if (taken.size > 0)
        memcpy(&number, taken.at, MIN(taken.size, sizeof number));
    return number;
}

static inline uint64_t bytes_leb128(struct bytes *bytes, bool is_signed)
{
    uint64_t number = 0;
    uint64_t byte = 0x80;
    unsigned shift = 0;
    for (; (byte & 0x80) && shift < 64; shift += 7) {
        byte = bytes_number(bytes, 1);
        number |= (byte & 0x7f) << shift;
    }
    return is_signed && (byte & 0x40) && shift < 64 ? number | UINT64_MAX << shift : number;
}

/* Moves past a DWARF unit, and returns what follows its length. `*width` is that of its offsets. */
static inline struct bytes bytes_take_unit(struct bytes *bytes, size_t *width)
{
    uint64_t length = bytes_number(bytes, 4);
    *width = length == UINT32_MAX ? 8 : 4;
    return bytes_take(bytes, length == UINT32_MAX ? bytes_number(bytes, 8) : length);
}
