#include "timing/cpu.h"

#include <string.h>

enum {
    CALL_RELATIVE = 0xe8,
    GROUP_FIVE = 0xff,
    GROUP_FIVE_CALL = 2,
    HAS_INDEX = 4,
    NO_BASE = 5,
    BOUNDS_PREFIX = 0xf2
};

static int32_t number_at(const unsigned char *bytes)
{
    int32_t number;
    memcpy(&number, bytes, sizeof number);
    return number;
}

/* From the opcode to the end. */
static size_t indirect_length(unsigned operand, unsigned index)
{
    unsigned mode = operand >> 6;
    if (mode == 3)
        return 2;
    bool indexed = operand % 8 == HAS_INDEX;
    bool absolute = mode == 0 && (indexed ? index : operand) % 8 == NO_BASE;
    return 2U + indexed + (mode == 1 ? 1U : mode == 2 || absolute ? 4U : 0U);
}

enum call_kind cpu_call_ending(const unsigned char bytes[CPU_LONGEST_CALL], int64_t *distance)
{
    const unsigned char *end = bytes + CPU_LONGEST_CALL;
    *distance = number_at(end - sizeof(int32_t));
    if (*(end - 1 - sizeof(int32_t)) == CALL_RELATIVE)
        return CALL_DIRECT;
    for (const unsigned char *at = bytes; at + 1 < end; at++)
        if (at[0] == GROUP_FIVE && (at[1] >> 3) % 8 == GROUP_FIVE_CALL &&
            at + indirect_length(at[1], at + 2 < end ? at[2] : 0) == end)
            return CALL_INDIRECT;
    return CALL_NONE;
}

/* `jmp *N(%rip)`, perhaps after `endbr64` and the prefix `bnd`. */
bool cpu_is_stub(const unsigned char bytes[CPU_STUB])
{
    const unsigned char *at = bytes + (memcmp(bytes, "\xf3\x0f\x1e\xfa", 4) == 0 ? 4 : 0);
    return memcmp(at + (*at == BOUNDS_PREFIX), "\xff\x25", 2) == 0;
}

/* Looks for `sub $N, %rsp`. */
uint64_t cpu_frame_size(const unsigned char bytes[CPU_PROLOGUE])
{
    for (const unsigned char *at = bytes; at + 3 + sizeof(int32_t) <= bytes + CPU_PROLOGUE; at++) {
        if (memcmp(at, "\x48\x83\xec", 3) == 0)
            return at[3];
        if (memcmp(at, "\x48\x81\xec", 3) == 0)
            return (uint32_t)number_at(at + 3);
    }
    return 0;
}
