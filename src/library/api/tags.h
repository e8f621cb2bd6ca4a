/* The calling thread's tags and its root, as the API sets them. A root is a named scope, such as a
 * request. Never calls malloc. */
#pragma once

#include "common/cpu/cpu.h"

void tags_push(const char *key, const char *value);
void tags_pop(void);
void tags_enter_root(const char *name, struct registers caller);
void tags_leave_root(void);
bool tags_are_in_root(void);
