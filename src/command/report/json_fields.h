/* The fields that the JSON of several formats and views has in common. Each function adds members
 * to the object that is open. */
#pragma once

#include "command/analyze/query.h"
#include "command/profile/facts.h"
#include "command/util/json.h"

/* `function`, `file` and `line`. */
void json_fields_site(struct json *json, const struct profile *profile, struct site site);

/* `frames`: a stack's sites, leaf first. */
void json_fields_frames(struct json *json, const struct query *query, uint32_t stack);

/* A numeric fact under its own key, or null. */
void json_fields_number(struct json *json, const struct profile *profile, enum fact_kind kind);

/* `notices`: the comments that a reader must see. */
void json_fields_notices(struct json *json, const struct profile *profile);

/* `totals`: the sum of each sample type, by its name. */
void json_fields_totals(struct json *json, const struct profile *profile);
