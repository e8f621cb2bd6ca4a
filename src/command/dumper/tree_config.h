/* What the threads that serve one tree share. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct tree_config {
    const char *folder;
    const char *ledger_folder; /* these three are options, or NULL */
    const char *cgroup;
    const char *listen;
    uint64_t socket;
    uint64_t secret;
    _Atomic bool told_of_failure; /* until a write succeeds */
    _Atomic bool told_of_hidden_heap;
    _Atomic bool told_of_refusal; /* to scan */
    _Atomic unsigned busy;        /* threads that are awake, and so may be keeping a host waiting */
    void (*on_busy)(void);        /* called when there were none */
};
