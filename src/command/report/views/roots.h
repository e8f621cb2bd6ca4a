/* Writes a profile's figures by root (see analyze/by_root.h). For the formats and cli/. */
#pragma once

#include "command/report/report.h"
#include "command/util/json.h"

/* Each also shows what those before it do. "The rest" is what lies under no root. */
enum roots_detail { ROOTS_ONLY, ROOTS_WITH_REST, ROOTS_WITH_TREES };

/* Prints nothing, and returns false, if there are no roots. */
bool roots_text(const struct report *report, enum roots_detail detail);

/* Adds `roots` and `rootless` to the object that is open. */
void roots_json(struct json *json, const struct report *report, bool with_trees);
