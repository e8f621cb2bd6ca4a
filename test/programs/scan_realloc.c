/* As a library, a realloc that answers lines after it has moved a large block. As a program, moves
 * the only pointers to 100 blocks. */
#include "program.h"

#include <stdlib.h>
#include <unistd.h>

enum { ENTRIES = 100, LARGE = 50000 };

#ifdef LIBRARY
void *__libc_realloc(void *block, size_t size); // NOLINT(bugprone-reserved-identifier)

void *realloc(void *block, size_t size)
{
    void *moved = __libc_realloc(block, size);
    for (char byte; size == LARGE && read(0, &byte, 1) == 1;)
        if (byte == '\n' && write(1, "ok\n", 3) != 3)
            abort();
    return moved;
}
#else
void **table;

SITE static void fill(void)
{
    table = calloc(ENTRIES, sizeof *table);
    for (size_t i = 0; i < ENTRIES; i++)
        table[i] = calloc(1, 16);
}

int main(void)
{
    fill();
    table = realloc(table, LARGE);
    return 0;
}
#endif
