/* The tables by which install.c puts in the hooks of own_names.c. */
#pragma once

#include "library/hooks/list.h"

/* For an allocator other than glibc's. */
extern HIDDEN struct redirect own_name_redirects[];

/* For glibc beside such an allocator. A library that is opened with RTLD_DEEPBIND still reaches
 * glibc's malloc, and its blocks stay in glibc's heap. */
extern HIDDEN struct redirect hidden_glibc_redirects[];

/* For an allocator beside the one that provides malloc. Its hooks record nothing, and only tell
 * other_allocators.h that it is in use. Call it once. */
struct redirect *own_names_make_alarms(void);
