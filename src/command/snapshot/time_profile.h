/* Makes the `cpu`, `wall` and `lock` profiles of one moment. */
#pragma once

#include "command/snapshot/host_model.h"
#include "common/base/options.h"

/* Fills a new profile. `record` is from times_copy. */
void time_profile_make(struct host_model *model, const struct time_record *record,
                       enum event_bit event, struct occasion occasion, struct profile *profile);

/* Says what is missing from the samples, and why. */
void time_profile_add_losses(struct profile *profile, struct host_model *model,
                             const struct time_record *record);
