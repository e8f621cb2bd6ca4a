/* Parses sizes, times, switches and signals as people type them. Letter case and outer spaces do
 * not matter. Never allocates, and needs no locale. A refused value leaves `*result` alone. */
#pragma once

#include "common/base/compiler.h"

/* 524288, 512k, 512KB, 512 KiB or 1.5G, as bytes. */
bool values_size(const char *text, uint64_t *result);

/* 250ms, 30s, 5m, 1h or 30, as nanoseconds. */
bool values_time(const char *text, uint64_t *result);

/* 90%, 90 or 0.9, in parts of VALUES_WHOLE. */
enum { VALUES_WHOLE = 10000 };
bool values_share(const char *text, uint64_t *result);

bool values_count(const char *text, uint64_t *result);
bool values_switch(const char *text, uint64_t *result);

/* A signal that is safe to catch, by name or number; `none` is 0. */
bool values_signal(const char *text, uint64_t *result);

/* The position of `text` among `words`, which end with NULL. */
bool values_choice(const char *text, const char *const *words, uint64_t *result);
bool values_is_word(const char *text, const char *word);

/* Skips leading spaces, and gives the length without trailing ones. */
const char *values_trim(const char *text, size_t *length);
