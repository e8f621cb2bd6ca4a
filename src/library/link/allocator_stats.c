/* An allocator's statistics take its locks and walk its lists. At exit a lock may be held for good,
 * as by the call that a signal handler interrupted, and a list may be broken. So they are read by a
 * process that shares our memory, and that ends itself on a fault or after a moment. */
#include "library/link/allocator_stats.h"

#include "library/libc/next_allocator.h"
#include "library/record/host.h"

#include <errno.h>
#include <malloc.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>

enum { STACK_SIZE = 128 * 1024, PATIENCE_MICROSECONDS = 200000, HAS_RESTORER = 0x04000000 };

/* A smaller heap is not worth the time. mallinfo2 visits each free block, so a larger one is not.
 */
#define SMALLEST_PEAK ((int64_t)MIB)
#define LARGEST_SAMPLED_PEAK ((int64_t)(32 * MIB))
enum { MOST_BLOCKS = 1 << 18 };

// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern const char __ehdr_start[] __attribute__((visibility("hidden")));
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern const char _end[] __attribute__((visibility("hidden")));

/* These two pass to a forked child. */
static int64_t inherited;
static _Atomic bool missed_blocks;

void statistics_init(struct ledger_header *header)
{
    if (header->forked && inherited >= 0)
        inherited =
            header->inherited < 0 || LOAD(&missed_blocks) ? -1 : inherited + header->inherited;
    header->statistics.inherited = inherited;
    header->statistics.library_start = (uintptr_t)__ehdr_start;
    header->statistics.library_end = ROUND_UP((uintptr_t)_end, OS_PAGE);
}

void statistics_before_fork(const struct ledger_header *header)
{
    STORE(&missed_blocks, LOAD(&header->dormant) || LOAD(&header->round) != 0 ||
                              LOAD(&header->pauses) != 0 || LOAD(&header->losses[LOSS_BLOCK]) != 0);
}

struct inquiry {
    struct mallinfo2 (*mallinfo2)(void);
    int (*mallctl)(const char *name, void *old, size_t *old_size, void *new, size_t new_size);
    uint64_t figures[STATISTICS];
    _Atomic uint32_t known;
};

static void ask_glibc(struct inquiry *inquiry)
{
    struct mallinfo2 info = inquiry->mallinfo2();
    inquiry->figures[STATISTIC_ALLOCATED] = info.uordblks + info.hblkhd;
    inquiry->figures[STATISTIC_FREE] = info.fordblks;
    RELEASE(&inquiry->known, 1U << STATISTIC_ALLOCATED | 1U << STATISTIC_FREE);
}

static void ask_jemalloc(struct inquiry *inquiry)
{
    static const char *const names[STATISTICS] = {"stats.allocated", "stats.active",
                                                  "stats.metadata", "stats.resident"};
    uint64_t epoch = 1;
    int error = inquiry->mallctl("epoch", NULL, NULL, &epoch, sizeof epoch);
    for (size_t i = 0, size = sizeof(uint64_t); error == 0 && i < STATISTICS; i++)
        error = inquiry->mallctl(names[i], &inquiry->figures[i], &size, NULL, 0);
    inquiry->figures[STATISTIC_FREE] -=
        MIN(inquiry->figures[STATISTIC_FREE], inquiry->figures[STATISTIC_ALLOCATED]);
    RELEASE(&inquiry->known, error == 0 ? (1U << STATISTICS) - 1 : 0);
}

static void give_up(int number)
{
    OS_CALL(exit, number);
}

static int inquire(void *argument)
{
    static const int endings[] = {SIGALRM, SIGSEGV, SIGBUS, SIGABRT};
    /* The kernel's struct sigaction, as the host may have replaced the function. */
    const uintptr_t action[] = {(uintptr_t)give_up, HAS_RESTORER, (uintptr_t)give_up, UINTPTR_MAX};
    uint64_t mask = UINT64_MAX;
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        if (OS_CALL(rt_sigaction, endings[i], action, NULL, sizeof mask) < 0)
            return 1;
        mask &= ~((uint64_t)1 << (endings[i] - 1));
    }
    os_restore_signals(mask);
    /* glibc prints what it finds broken. */
    OS_CALL(close, 2);
    struct itimerval timer = {.it_value.tv_usec = PATIENCE_MICROSECONDS};
    if (OS_CALL(setitimer, ITIMER_REAL, &timer, NULL) < 0)
        return 1;
    struct inquiry *inquiry = argument;
    (inquiry->mallctl != NULL ? ask_jemalloc : ask_glibc)(inquiry);
    return 0;
}

static void inquire_apart(struct inquiry *inquiry)
{
    char *stack = os_map_private(STACK_SIZE);
    if (stack == NULL)
        return;
    int saved = errno;
    uint64_t mask = os_block_signals();
    uint32_t pass = host_ignore();
    /* Exit signal 0 hides it from the host's `wait`. */
    int child = clone(inquire, stack + STACK_SIZE, CLONE_VM | CLONE_VFORK, inquiry);
    if (child > 0)
        OS_CALL(wait4, child, NULL, __WCLONE, NULL);
    host_heed(pass);
    os_restore_signals(mask);
    OS_CALL(munmap, stack, STACK_SIZE);
    errno = saved;
}

void statistics_before_exit(struct ledger_header *header)
{
    int64_t peak = LOAD(&header->level.peak);
    if (peak < SMALLEST_PEAK || LOAD(&header->warning) != 0)
        return;
    const struct link_map *image = allocator_find()->image;
    bool few = header->sample != 0 ? peak <= LARGEST_SAMPLED_PEAK
                                   : LOAD(&header->tables[LEDGER_CELLS].count) <= MOST_BLOCKS;
    struct inquiry inquiry = {.mallctl = image_function(image, "mallctl")};
    if (few && strcmp(allocator_name(image), "glibc") == 0)
        inquiry.mallinfo2 = image_function(image, "mallinfo2");
    /* A filter may punish a new process with death. */
    if ((inquiry.mallctl == NULL && inquiry.mallinfo2 == NULL) ||
        OS_CALL(prctl, PR_GET_SECCOMP) > 0)
        return;
    inquire_apart(&inquiry);
    memcpy(header->statistics.figures, inquiry.figures, sizeof inquiry.figures);
    RELEASE(&header->statistics.known, ACQUIRE(&inquiry.known));
}

void statistics_before_end(struct ledger_header *header)
{
    if (lock_is_needless() && host.arena.chunk_count <= STATISTICS_CHUNKS)
        for (unsigned i = 0; i < host.arena.chunk_count; i++)
            header->statistics.chunks[i] = (uintptr_t)host.arena.chunks[i].start;
}
