/* The sites that a profile's findings and labels put under suspicion, each list worst first. */
#pragma once

#include "command/analyze/lists.h"

struct growth {
    struct site site;
    struct finding
        finding;    /* summed over the site's stacks; with the stack and times of the fastest */
    text_id holder; /* of most of its bytes, after a scan; `lost` if none */
    int64_t lost;   /* bytes: a small part may be all the growth */
};

struct loss {
    struct site site;
    uint32_t stack; /* that lost most */
    int64_t bytes;  /* these two have the indirect ones too */
    int64_t blocks;
    int64_t indirect_bytes;
    text_id holder; /* only in `held` */
};

typedef VECTOR(struct growth) growth_list;
typedef VECTOR(struct loss) loss_list;

struct suspects {
    bool has_trends;
    bool is_scanned;
    struct amount by_trend[TREND_UNKNOWN + 1];
    growth_list growing;
    growth_list stopped;
    loss_list lost;
    loss_list held;
    loss_list unjudged; /* under the trend `unknown` */
};

void suspects_find(struct suspects *suspects, struct report *report);
void suspects_free(struct suspects *suspects);

/* The text of a sample's label, or an empty one. */
const char *suspects_label(const struct profile *profile, size_t sample, const char *key);

/* Whether its blocks are lost, directly or not. */
bool suspects_is_lost(const struct profile *profile, size_t sample);
