/* The label sets of one snapshot's samples. It starts zeroed, but for its first three fields. */
#pragma once

#include "command/scan/scan.h"
#include "command/snapshot/host_model.h"

struct label_key {
    uint32_t thread; /* these two are texts of the ledger */
    uint32_t labels;
    uint32_t mark;       /* see struct scan_result */
    uint16_t size_class; /* each of these is 0 for no label */
    uint8_t age_class;
    uint8_t trend;
};

struct labels {
    struct host_model *model;
    struct profile *profile;
    const struct scan_result *scan;
    struct map by_key;
};

uint32_t labels_for(struct labels *labels, struct label_key key);

/* `state` may be NULL. */
uint32_t labels_for_time(struct labels *labels, const char *thread, const char *state,
                         uint32_t tags);

void labels_free(struct labels *labels);
