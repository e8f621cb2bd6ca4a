/* Keeps 1,000 bytes in `below`, 2,000 in `across` and 3,000 in `above`. The last byte of the call
 * in `across` is at `edge`, which starts a page. With an argument, it first spins in `above`. */
#include "program.h"

#include <stddef.h>

void *below(size_t size);
void *across(size_t size);
void *above(size_t size, long turns);

#define BEGIN(name) ".globl " name "; .type " name ", @function; " name ": .cfi_startproc\n"
#define CALL "push %rax; .cfi_def_cfa_offset 16; call malloc@PLT\n"
#define END(name) "pop %rcx; .cfi_def_cfa_offset 8; ret; .cfi_endproc; .size " name ", .-" name "\n"

// clang-format off
__asm__(".pushsection .text.placed, \"ax\"; .balign 4096\n"
        BEGIN("below") CALL END("below")
        ".org 4096 - 5\n"
        BEGIN("across") CALL "edge = . - 1\n" END("across")
        BEGIN("above") "1: dec %rsi; jg 1b\n" CALL END("above")
        ".popsection");
// clang-format on

int main(int argc, char **argv)
{
    (void)argv;
    keep(below(1000)); /* line of main */
    keep(across(2000));
    keep(above(3000, argc > 1 ? 200000000 : 0));
    return 0;
}
