/* Gives each resident page of a host to its owner. A page that nobody is known to own is given to
 * nobody, so the parts need not add up to the resident size. */
#pragma once

#include "command/profile/resident_figures.h"
#include "command/resident/census.h"

/* Fills the figures as if all blocks were known, and the census's pinned bytes. Returns 0 or a
 * negative error. */
int survey_run(struct census *census, struct pagemap *pagemap, struct figures *figures);
