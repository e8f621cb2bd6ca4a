/* What must be known of all the sites before any becomes a sample. It takes one pass over them,
 * during a snapshot. */
#pragma once

#include "common/ledger/stack_reader.h"

struct site_survey {
    bool has_kind[SITE_KINDS];
    uint64_t freed_since_peak; /* of the bytes that were live at the peak */
    uint32_t context_count;
    uint64_t *is_repeated; /* a bit for each context: several sites name it */
};

struct site_survey site_survey_take(const struct reader *reader);

/* Whether the site was the only one with its stack. */
static inline bool site_survey_is_alone(const struct site_survey *survey,
                                        const struct site_copy *site)
{
    uint32_t context = site->stack.context;
    return site->sharing != SITE_OLDER && context >= ROOTS_END && context < survey->context_count &&
           !(survey->is_repeated[context / 64] >> context % 64 & 1);
}

void site_survey_free(struct site_survey *survey);
