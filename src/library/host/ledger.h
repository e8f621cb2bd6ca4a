/* This process's ledger, with its table of blocks and the private memory beside it. For hooks. */
#pragma once

#include "common/ledger/blocks.h"
#include "common/ledger/intern.h"
#include "library/host/storage.h"

/* Use the functions below. */
extern HIDDEN struct ledger_header *host_published_header;
extern HIDDEN struct host_tables {
    struct ledger ledger;
    struct blocks blocks;
    struct arena arena;
} host_tables;

/* NULL if the process is not profiled, and in a forked child until it has a ledger of its own. */
ALWAYS_INLINE struct ledger_header *host_header(void)
{
    return host_published_header;
}

/* The rest are for a thread inside the hook guard. If a signal handler forks there, they lead to
 * blank memory in the child, so that the interrupted hook ends harmlessly. */
ALWAYS_INLINE struct ledger *host_ledger(void)
{
    return &host_tables.ledger;
}

ALWAYS_INLINE struct ledger_header *host_mapped_header(void)
{
    return host_tables.ledger.view.header;
}

ALWAYS_INLINE struct blocks *host_blocks(void)
{
    return &host_tables.blocks;
}

ALWAYS_INLINE struct arena *host_arena(void)
{
    return &host_tables.arena;
}

ALWAYS_INLINE struct ledger_site *host_site(uint32_t index)
{
    return ledger_record(&host_tables.ledger.view, LEDGER_SITES, index);
}

/* Turns recording on, once the ledger is complete and the dumper has it. */
void host_ledger_publish(void);

/* For a forked child, which has none of the ledger's mappings. */
void host_ledger_forget_parent(void);

/* Counts a record that found no room, and warns once. */
void host_report_no_room(enum ledger_loss cause);

/* Says why allocations go unseen, on standard error and in every profile. Forked children repeat
 * it in theirs, so the text must last. */
void host_report_unseen(const char *reason);
