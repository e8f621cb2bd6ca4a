#include "unwind/cpu.h"

#include <ucontext.h>

void cpu_interrupted(const void *context, uint64_t registers[CPU_REGISTERS])
{
    static const int places[CPU_REGISTERS] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                              REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                              REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    for (int i = 0; i < CPU_REGISTERS; i++)
        registers[i] = (uint64_t)((const ucontext_t *)context)->uc_mcontext.gregs[places[i]];
}

#define BEGIN(name)                                                                                \
    ".globl " name "\n.hidden " name "\n.type " name ", @function\n" name ":\n.cfi_startproc\n"
#define END(name) ".cfi_endproc\n.size " name ", . - " name "\n"

// clang-format off
__asm__(".pushsection .text\n"
        BEGIN("cpu_capture")
        "    mov %rbx, 3*8(%rdi)\n"
        "    mov %rbp, 6*8(%rdi)\n"
        "    lea 8(%rsp), %rax\n"
        "    mov %rax, 7*8(%rdi)\n"
        "    mov %r12, 12*8(%rdi)\n"
        "    mov %r13, 13*8(%rdi)\n"
        "    mov %r14, 14*8(%rdi)\n"
        "    mov %r15, 15*8(%rdi)\n"
        "    mov (%rsp), %rax\n"
        "    mov %rax, 16*8(%rdi)\n"
        "    ret\n"
        END("cpu_capture")

        BEGIN("cpu_call_on_stack")
        "    push %rbp\n"
        "    .cfi_def_cfa_offset 16\n"
        "    .cfi_offset %rbp, -16\n"
        "    mov %rsp, %rbp\n"
        "    .cfi_def_cfa_register %rbp\n"
        "    mov %rdx, %rsp\n"
        "    mov %rdi, %rax\n"
        "    mov %rsi, %rdi\n"
        "    call *%rax\n"
        "    leave\n"
        "    .cfi_def_cfa %rsp, 8\n"
        "    ret\n"
        END("cpu_call_on_stack")
        ".popsection");
// clang-format on
