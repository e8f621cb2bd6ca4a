/* A JIT that reports ever new functions at one address, and allocates in each. */
#include "program.h"

#include <heapledger.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

/* push %rbp; mov %rsp, %rbp; call *%rsi; pop %rbp; ret */
static const unsigned char CODE[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd6, 0x5d, 0xc3};

SITE static void make(size_t size)
{
    void *block = keep(malloc(size));
    if (size == 1)
        free(block);
}

int main(int argc, char **argv)
{
    char *page =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    long count = strtol(argv[argc - 1], NULL, 10);
    memcpy(page, CODE, sizeof CODE);
    for (long i = 1; i <= count; i++) {
        char name[32];
        snprintf(name, sizeof name, "function_%ld", i);
        heapledger_code_add(page, sizeof CODE, name);
        ((void (*)(size_t, void (*)(size_t)))page)(i == count ? 777 : 1, make);
    }
    return 0;
}
