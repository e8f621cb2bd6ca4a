/* The library's state: all of its globals but the allocator's functions. */
#pragma once

#include "common/ledger/blocks.h"
#include "common/protocol/tree.h"
#include "library/api/tags.h"
#include "library/record/regions.h"
#include "library/record/threads.h"

enum { FILTER_BITS = 17, FILTER_GRAIN_BITS = 5 };

/* The kernel wipes these pages in a forked child, whichever call made it. So no child can reach its
 * parent's ledger, or inherit a lock. */
struct gate {
    /* 0 until this process has started. It changes when threads must look at things again. */
    alignas(4096) _Atomic uint32_t generation;
    uint32_t filter_mask;
    bool exact;                   /* every allocation is recorded */
    struct ledger_header *header; /* NULL in a process that is not profiled */
    /* From this field to the header's `paused`. 0 when sampling, which asks only at each sample. */
    intptr_t to_paused;
    struct queue_thread *queue_threads; /* and then the ring; NULL if there is no queue */
    uint64_t ring_size;
    struct lock clocks;        /* taken with signals blocked; no other is taken under it */
    _Atomic unsigned forks;    /* under way */
    _Atomic bool engines_rest; /* the program itself has stopped them */
    struct lock start;
    struct lock scopes; /* only the arena's is taken under it */
    alignas(CACHE_LINE) _Atomic uint8_t filter[1U << FILTER_BITS]; /* see filter.h */
};

/* Values of `pass` that are no generation. */
enum { PASS_NEW = 1, PASS_RECORDING, PASS_IGNORING, FIRST_GENERATION };

/* Small, as it comes out of every thread's stack. */
struct local {
    uint64_t countdown; /* bytes to allocate before a hook takes a look */
    struct thread *thread;
    uint32_t pass;        /* equal to the gate's generation: the thread may record at once */
    uint32_t life;        /* `thread` belongs to this life of the host */
    uint32_t seeded_in;   /* the life that `random` belongs to; 0 before the first countdown */
    uint32_t detached_in; /* the life that the cell from record_detach belongs to */
    uint64_t random;
    struct tags tags;
    struct clocked *clocked;
    int64_t bequest; /* during a fork, the live bytes; otherwise negative */
    void *moving;    /* from record_detach to record_move: a scan must look for its new place */
};

struct host {
    struct ledger ledger;
    struct blocks blocks;
    struct regions regions;
    struct generated generated;
    struct scopes *_Atomic scopes;
    struct pools *_Atomic pools;
    struct unwinder unwinder;
    struct arena arena;
    struct threads threads;
    struct heap_level level;
    uint32_t pid;
    uint32_t life; /* 1 in a new program, and one more in each forked child */
    _Atomic uint32_t generations;
    _Atomic uint64_t seed; /* for the next thread that samples */
    const char *warning;   /* why the profile may be empty */
    struct options options;
    struct tree tree;
    char name[NAME_MAX + 1];
    char command[LEDGER_LONGEST_TEXT];
    char settings[LEDGER_LONGEST_TEXT]; /* see struct ledger_header */
};

#pragma GCC visibility push(hidden)
extern struct gate gate;
extern struct host host;
extern _Thread_local struct local local __attribute__((tls_model("initial-exec")));
#pragma GCC visibility pop

#define EXPORT __attribute__((visibility("default")))

/* Sends each thread through threads_enter before it next records. */
void host_next_generation(void);

/* The definition that the host would have used without us. */
void *host_next_function(const char *name);
#define NEXT(function) ((__typeof__(function) *)host_next_function(#function))

/* Leaves this thread's allocations out until host_heed. Frees still count. */
static inline uint32_t host_ignore(void)
{
    uint32_t pass = local.pass;
    local.pass = pass == PASS_RECORDING ? pass : PASS_IGNORING;
    atomic_signal_fence(memory_order_seq_cst);
    return pass;
}

static inline void host_heed(uint32_t pass)
{
    atomic_signal_fence(memory_order_seq_cst);
    local.pass = pass;
}
