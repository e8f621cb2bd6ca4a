/* TRANSITIONAL: for http/metrics.c, until it includes ranking.h. */
#pragma once

#include "command/analyze/ranking.h"

struct list {
    ranking entries;
};

#define entry ranking_entry
#define lists_sites(report) ((struct list){ranking_sites(&(report)->query)})
