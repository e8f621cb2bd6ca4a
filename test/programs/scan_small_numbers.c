/* Loses 1,000 blocks of 100 bytes, and keeps a table of small numbers. Built without PIE, these
 * cover the first megabyte at the program break, where the heap would lie. */
#include "program.h"

#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

enum { NUMBERS = 65536 };

static volatile uint64_t numbers[NUMBERS];

int main(void)
{
    uint32_t first = (uint32_t)(uintptr_t)sbrk(0);
    for (size_t i = 0; i < 1000; i++)
        keep(calloc(1, 100));
    for (size_t i = 0; i < NUMBERS; i++)
        numbers[i] = first + 16 * i;
    return 0;
}
