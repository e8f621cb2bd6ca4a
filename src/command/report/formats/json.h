/* The parts that several commands' JSON has in common. */
#pragma once

#include "command/analyze/lists.h"

void json_text(const struct report *report, const char *before, text_id text);

/* Members of an object: `function`, `file` and `line`; and `frames`. */
void json_site(const struct report *report, struct site site);
void json_frames(const struct report *report, uint32_t stack);

/* An array of the comments that a reader must see. */
void json_notices(FILE *output, const struct profile *profile);
