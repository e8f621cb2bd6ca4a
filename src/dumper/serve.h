/* Serves one host from its handover to its end: sleeps until a dump is due, and writes it. */
#pragma once

#include "ledger/reader.h"

#include <sys/types.h>

/* What the threads that serve one tree share. */
struct service {
    const char *folder;
    uint64_t tree;                /* see tree_id */
    _Atomic bool told_of_failure; /* until a write succeeds */
    _Atomic bool told_of_hidden_heap;
    _Atomic unsigned busy; /* threads that are awake, and so may be keeping a host waiting */
    void (*on_busy)(void); /* called when there were none */
};

/* The reader's descriptor must not share the host's lock. Returns whether the host went on to
 * another program. */
bool serve_host(struct service *service, struct reader *reader, pid_t pid);
