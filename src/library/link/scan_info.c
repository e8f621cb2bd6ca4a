#include "library/link/scan_info.h"

#include "library/libc/next_allocator.h"
#include "library/libc/symbol_versions.h"
#include "library/record/host.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unwind.h>

extern void *__libc_stack_end; // NOLINT(bugprone-reserved-identifier)

#define DUMPER_PATIENCE (2 * SECOND)

static bool file_starts_with(const char *path, const char *wanted)
{
    char content[16] = {0};
    long fd = OS_CALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    OS_CALL(read, fd, content, sizeof content - 1);
    OS_CALL(close, fd);
    return text_starts_with(content, wanted);
}

/* Yama lets only ancestors read a process, and the one other that it names. */
static void admit_dumper(struct ledger_header *header)
{
    if (!file_starts_with("/proc/sys/kernel/yama/ptrace_scope", "1"))
        return;
    uint64_t deadline = os_now(CLOCK_MONOTONIC) + DUMPER_PATIENCE;
    while ((ACQUIRE(&header->dumper) & ~FUTEX_WAITERS) == DUMPER_EXPECTED &&
           os_now(CLOCK_MONOTONIC) < deadline)
        os_sleep(MILLISECOND / 4);
    uint32_t dumper = ACQUIRE(&header->dumper) & FUTEX_TID_MASK;
    char buffer[32];
    struct text path = TEXT_IN(buffer);
    text_add(&path, "/proc/");
    text_add_number(&path, dumper, 10);
    text_add(&path, "/comm");
    /* In another PID namespace, the id is a stranger's. */
    if (file_starts_with(buffer, "heapledger\n"))
        OS_CALL(prctl, PR_SET_PTRACER, dumper);
}

static void describe_glibc(struct ledger_scan *scan)
{
    struct link_map *library = glibc_image();
    struct link_map *loader = image_defining(image_of_program(), "_dl_get_tls_static_info");
    if (library == NULL || loader == NULL)
        return;
    scan->c_library = (uintptr_t)library->l_ld;
    scan->loader = (uintptr_t)loader->l_ld;
    const Elf64_Sym *symbol = image_symbol(library, "_thread_db_sizeof_pthread");
    if (symbol != NULL)
        scan->descriptor_size = *(const uint32_t *)(library->l_addr + symbol->st_value);
    size_t size;
    size_t alignment;
    ((void (*)(size_t *, size_t *))image_function(loader, "_dl_get_tls_static_info"))(&size,
                                                                                      &alignment);
    scan->tls_size = (uint32_t)size - scan->descriptor_size;
}

void scanning_init(struct ledger_header *header)
{
    struct ledger_scan *scan = &header->scanning;
    describe_glibc(scan);
    scan->library = (uintptr_t)&host;
    scan->stack_end = (uintptr_t)__libc_stack_end;
    scan->usable_size = (uintptr_t)image_function(allocator_find()->image, "malloc_usable_size");
    scan->moving = (uintptr_t)&local.moving - (uintptr_t)__builtin_thread_pointer();
    scan->header = (uintptr_t)header;
    /* `wall` reads the stacks of sleeping threads. */
    if (host.options.scan || (host.options.events & EVENTS_WALL))
        admit_dumper(header);
}

static void *(*plain_calloc)(size_t count, size_t size);

static void *adopting_calloc(size_t count, size_t size)
{
    void *block = plain_calloc(count, size);
    /* Other threads' blocks are recorded. */
    if (local.pass != PASS_IGNORING || gate.header == NULL)
        return block;
    struct ledger_scan *scan = &gate.header->scanning;
    size_t slot = scan->own_blocks[0].start != 0;
    scan->own_blocks[slot].start = (uintptr_t)block;
    scan->own_blocks[slot].size = count * size;
    return block;
}

void scanning_adopt_blocks(void (*function)(void))
{
    plain_calloc = allocator_find()->calloc;
    allocator.calloc = adopting_calloc;
    function();
    allocator.calloc = plain_calloc;
}

static void publish(struct ledger_scan *scan, struct ledger_thread *thread)
{
    thread->id = (uint64_t)OS_CALL(gettid);
    thread->descriptor = (uintptr_t)__builtin_thread_pointer();
    thread->next = LOAD(&scan->still);
    while (!atomic_compare_exchange_weak(&scan->still, &thread->next, (uintptr_t)thread))
        continue;
}

struct ascent {
    struct ledger_thread *thread;
    const struct link_map *c_library;
    bool take_next;
};

static bool runs(struct _Unwind_Context *frame, const struct link_map *image, const char *name)
{
    return _Unwind_GetRegionStart(frame) == (uintptr_t)image_function(image, name);
}

/* The frames of exit, and ours, lie where the program's were before. Their unused slots still hold
 * its pointers. So a scan starts at the caller of exit, with the registers that it had. */
static _Unwind_Reason_Code ascend(struct _Unwind_Context *frame, void *argument)
{
    static const int preserved[] = {CPU_PRESERVED};
    struct ascent *ascent = argument;
    struct dl_find_object found;
    const struct link_map *image = _dl_find_object((void *)(_Unwind_GetIP(frame) - 1), &found) == 0
                                       ? found.dlfo_link_map
                                       : NULL;
    if (ascent->take_next) {
        ascent->thread->sp = _Unwind_GetCFA(frame);
        for (size_t i = 0; i < COUNT_OF(preserved); i++)
            ascent->thread->registers[i] = _Unwind_GetGR(frame, preserved[i]);
    }
    if (image == image_of_self())
        return ascent->take_next ? _URC_NO_REASON : _URC_END_OF_STACK;
    if (image == NULL || image != ascent->c_library)
        return _URC_END_OF_STACK;
    ascent->take_next = runs(frame, image, "exit") || runs(frame, image, "quick_exit");
    if (!runs(frame, image, "__libc_start_main"))
        return _URC_NO_REASON;
    /* main has returned. */
    *ascent->thread = (struct ledger_thread){.sp = (uintptr_t)__libc_stack_end};
    return _URC_END_OF_STACK;
}

void scanning_before_exit(struct ledger_header *header)
{
    struct ledger_scan *scan = &header->scanning;
    if (!host.options.scan || atomic_exchange(&scan->claimed, 1) != 0)
        return;
    admit_dumper(header);
    /* This is a private copy of libgcc's unwinder. A parked thread may hold libunwind's locks. */
    _Unwind_Backtrace(ascend, &(struct ascent){&scan->exiting, glibc_image(), true});
    if (scan->exiting.sp != 0)
        publish(scan, &scan->exiting);
}

void scanning_note_parked(struct ledger_thread *thread, const ucontext_t *context)
{
    if (!host.options.scan || gate.header == NULL)
        return;
    cpu_parked(context, thread);
    publish(&gate.header->scanning, thread);
}

void scanning_after_exit(void)
{
    if (gate.header != NULL)
        atomic_store(&gate.header->scanning.released, 1);
}
