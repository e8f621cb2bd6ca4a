/* Stands in for library/unwind/libunwind.c, so that tests can make up the unwind tables. */
#pragma once

#include "library/unwind/libunwind.h"

/* What the tables say about every frame: it turns the cursor's registers into the caller's. */
extern enum libunwind_result (*fake_libunwind_step)(struct libunwind_cursor *cursor);
