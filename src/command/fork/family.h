/* The ledgers of a tree, and which of them a forked process still needs. A ledger stays open after
 * its host has gone, for as long as a descendant lives. For any thread. */
#pragma once

#include "command/fork/pinned_heap.h"

struct family_member;

struct family_observer {
    void (*kept)(int ledger, pid_t pid); /* the host has gone, and this descriptor stays open */
    void (*released)(int ledger);        /* the ledger is no longer needed */
};

void family_observe(struct family_observer observer);

/* Call it when a host comes, in the order of their coming. The reader must stay open until
 * family_leave. */
struct family_member *family_join(const struct reader *reader);

/* Call it after the host's final profile. `path` is its ledger file, or NULL. Returns whether a
 * descendant needs the ledger. The file is then renamed, and removed later. If the profile could
 * not be written, the file `awaits_recovery`: it stays, with those of the ancestors that have gone.
 */
bool family_leave(struct family_member *member, const char *path, bool awaits_recovery);

/* Releases the pin of a child that has ended without joining, and has no descendants. */
void family_pass_over(const struct ledger_lineage *child);

/* Releases the pins of children that never handed a ledger over. Call it every few seconds. Returns
 * whether such a child of a host that has gone may yet come, as after daemon(). */
bool family_tend(void);

/* The rest is for inheritance.c and the scan. A member lasts as long as its descendants do. */

/* Opens a reader on the ledger of the member's parent. The caller closes its descriptor too. NULL
 * if there is none, or no member. */
struct family_member *family_open_parent(const struct family_member *child, struct reader *reader);

/* NULL for no member. */
struct pinned_heap_cache *family_cache_of(struct family_member *member);

/* Notes that the process with the key `finder` has found a block of the ledger `owner` lost.
 * Returns false if another process found that first. */
bool family_claim_lost_block(uint64_t owner, uint64_t finder, uint64_t address, uint32_t birth);
