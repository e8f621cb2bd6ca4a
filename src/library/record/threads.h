/* What each thread needs in order to record. For hooks.
 *
 * No code of ours runs when a thread ends, as it may allocate until its last instruction. Instead a
 * new thread takes over the state of one that the kernel no longer knows. */
#pragma once

#include "common/ledger/blocks.h"
#include "common/ledger/site_index.h"
#include "library/record/live_bytes.h"
#include "library/unwind/walker.h"

struct thread {
    struct cell_cache cache;
    uint32_t attention; /* the header's, when it last read its name and the notice */
    struct sites sites;
    uint64_t salt;   /* sets apart the sites of one stack: by name, round and labels */
    uint32_t labels; /* see scopes.h */
    struct level_share share;
    uintptr_t last_block; /* the last that it recorded, with its site and the countdown after it */
    uint32_t last_site;
    uint64_t last_countdown;
    struct walker walker;
    uint64_t name_hash;
    uint32_t name; /* a text */
    uint32_t id;   /* the kernel's; 0: spare, or never to be taken over */
    struct thread *next;
    struct thread *next_spare;
};

struct threads {
    struct lock lock;
    struct thread *_Atomic all; /* only grows, so it can be read without the lock */
    struct thread *spare;
    uint32_t count;
    uint32_t count_to_sweep_at;
    uint32_t name_count;
    uint64_t *name_hashes;
};

/* Readies the calling thread, and the process if need be. NULL: it must not record now. */
struct thread *threads_enter(bool freeing);

/* Reads the thread's name and the round again, and prints what the dumper has to say. */
void threads_catch_up(struct thread *thread);

/* Call when the calling thread's labels have changed. */
void threads_relabel(void);
