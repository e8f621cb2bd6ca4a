#include "common/cpu/cpu.h"

#include <elf.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <ucontext.h>

/* This avoids glibc's `syscall`, which the host may have replaced, and which a CPU profile would
 * take for the host's own work. */
long cpu_system_call(long number, long a, long b, long c, long d, long e, long f)
{
    register long fourth __asm__("r10") = d;
    register long fifth __asm__("r8") = e;
    register long sixth __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(fourth), "r"(fifth), "r"(sixth)
                     : "rcx", "r11", "memory");
    return number;
}

void cpu_interrupted(const void *context, uint64_t registers[CPU_REGISTERS])
{
    static const int places[CPU_REGISTERS] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                              REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                              REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    for (int i = 0; i < CPU_REGISTERS; i++)
        registers[i] = (uint64_t)((const ucontext_t *)context)->uc_mcontext.gregs[places[i]];
}

void cpu_parked(const void *context, struct cpu_thread *thread)
{
    const mcontext_t *machine = &((const ucontext_t *)context)->uc_mcontext;
    *thread = (struct cpu_thread){
        .sp = (uint64_t)machine->gregs[REG_RSP],
        .pc = (uint64_t)machine->gregs[REG_RIP],
        .system_call = (uint64_t)machine->gregs[REG_RCX],
        .vectors = (uintptr_t)machine->fpregs,
    };
    uint64_t registers[CPU_REGISTERS];
    cpu_interrupted(context, registers);
    for (size_t i = 0; i < CPU_THREAD_REGISTERS; i++)
        thread->registers[i] = registers[i];
    if (machine->fpregs == NULL)
        return;
    /* The kernel writes the size of the XSAVE area into the last bytes of the legacy FXSAVE
     * area. */
    const struct _fpx_sw_bytes *extension = (const struct _fpx_sw_bytes *)(machine->fpregs + 1) - 1;
    thread->vectors_size =
        extension->magic1 == FP_XSTATE_MAGIC1 ? extension->xstate_size : sizeof *machine->fpregs;
}

bool cpu_traced(pid_t id, struct cpu_thread *thread, void *vectors, size_t room)
{
    struct user_regs_struct all;
    struct iovec rest = {vectors, room};
    if (ptrace(PTRACE_GETREGSET, id, NT_PRSTATUS, &(struct iovec){&all, sizeof all}) < 0 ||
        (ptrace(PTRACE_GETREGSET, id, NT_X86_XSTATE, &rest) < 0 &&
         ptrace(PTRACE_GETREGSET, id, NT_PRFPREG, &rest) < 0))
        return false;
    *thread = (struct cpu_thread){
        .descriptor = all.fs_base,
        .sp = all.rsp,
        .pc = all.rip,
        .system_call = all.rcx,
        .vectors_size = rest.iov_len,
        .registers = {all.rax, all.rdx, all.rcx, all.rbx, all.rsi, all.rdi, all.rbp, all.rsp,
                      all.r8, all.r9, all.r10, all.r11, all.r12, all.r13, all.r14, all.r15},
    };
    return true;
}

/* Opcodes, and values of the fields in the ModRM and SIB bytes that follow one. */
enum { CALL_RELATIVE = 0xe8, GROUP_FIVE = 0xff, BOUNDS_PREFIX = 0xf2 };
enum { GROUP_FIVE_CALL = 2, HAS_SIB = 4, NO_BASE = 5 };

static int32_t read_int32(const unsigned char *bytes)
{
    int32_t number;
    memcpy(&number, bytes, sizeof number);
    return number;
}

/* The length of an indirect call, from its opcode to its end. */
static size_t indirect_length(unsigned modrm, unsigned sib)
{
    unsigned mode = modrm >> 6;
    if (mode == 3)
        return 2;
    bool has_sib = modrm % 8 == HAS_SIB;
    bool absolute = mode == 0 && (has_sib ? sib : modrm) % 8 == NO_BASE;
    return 2U + has_sib + (mode == 1 ? 1U : mode == 2 || absolute ? 4U : 0U);
}

enum call_kind cpu_call_ending(const unsigned char bytes[CPU_MAX_CALL], int64_t *distance)
{
    const unsigned char *end = bytes + CPU_MAX_CALL;
    *distance = read_int32(end - sizeof(int32_t));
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
            return (uint32_t)read_int32(at + 3);
    }
    return 0;
}

/* The size of the store whose opcode this is: `mov` of 64 bits, `movq`, or a move of a vector. */
static unsigned stored_size(const unsigned char *opcode)
{
    if (*opcode == 0x89)
        return (opcode[-1] & 0xf8) == 0x48 ? 8 : 0;
    bool is_vector = opcode[-1] == 0x0f || opcode[-2] == 0xc5;
    return !is_vector                                              ? 0
           : *opcode == 0xd6                                       ? 8
           : *opcode == 0x11 || *opcode == 0x29 || *opcode == 0x7f ? CPU_MAX_STORE
                                                                   : 0;
}

bool cpu_next_access(const unsigned char *code, size_t size, size_t *at, struct cpu_access *access)
{
    enum { BEFORE = 3, LONGEST = 6, ONLY_SP = 0x24, BASE_FP = 5 };
    for (*at = *at < BEFORE ? BEFORE : *at; *at + LONGEST <= size;) {
        const unsigned char *modrm = code + (*at)++;
        unsigned mode = *modrm >> 6;
        bool from_sp = *modrm % 8 == HAS_SIB && modrm[1] == ONLY_SP;
        /* With the low bit of a REX prefix, the same bytes name r12 and r13. */
        if (mode == 3 || (!from_sp && (*modrm % 8 != BASE_FP || mode == 0)) ||
            (modrm[-2] & 0xf1) == 0x41)
            continue;
        const unsigned char *offset = modrm + 1 + from_sp;
        *access = (struct cpu_access){from_sp ? CPU_SP : CPU_FP,
                                      mode == 0   ? 0
                                      : mode == 1 ? (int8_t)*offset
                                                  : read_int32(offset),
                                      stored_size(modrm - 1)};
        return true;
    }
    return false;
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

        BEGIN("cpu_clear_scratch_registers")
        "    .irp name, eax, ecx, edx, esi, edi, r8d, r9d, r10d, r11d\n"
        "    xor %\\name, %\\name\n"
        "    .endr\n"
        "    .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n"
        "    pxor %xmm\\number, %xmm\\number\n"
        "    .endr\n"
        "    ret\n"
        END("cpu_clear_scratch_registers")
        ".popsection");
// clang-format on
