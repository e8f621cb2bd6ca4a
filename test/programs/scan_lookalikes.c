/* Loses 10,000 blocks of 24 bytes, and keeps data that only looks like tagged or unaligned pointers
 * to them. Built without PIE, its heap has addresses as small as common numbers. */
#include "program.h"

#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { BLOCKS = 10000 };

static volatile struct {
    uint64_t zero;
    uint64_t number; /* with the last byte of `zero`, it spells a block's address */
    uint64_t tagged; /* too far into a block */
} data[BLOCKS];

static struct __attribute__((packed)) {
    char kind;
    void *volatile block;
} *volatile packed;

/* A break that is already in use is not moved. */
static void keep_the_heap_low(void)
{
    syscall(SYS_brk, syscall(SYS_brk, 0) + 16);
}
__attribute__((section(".preinit_array"),
               used)) static void (*const first)(void) = keep_the_heap_low;

int main(void)
{
    packed = calloc(1, sizeof *packed);
    packed->block = calloc(1, 1000);
    if ((uintptr_t)packed > UINT32_MAX)
        return 2;
    for (size_t i = 0; i < BLOCKS; i++) {
        uintptr_t address = (uintptr_t)keep(calloc(1, 24));
        data[i].number = address % 256 == 0 ? address / 256 : 0;
        data[i].tagged = (address + 12) | (uint64_t)1 << 62;
    }
    return 0;
}
