/* Describes the file behind a loaded image, so that the dumper can find and recognize it. For
 * hooks, on the same terms as image.h. */
#pragma once

#include "common/ledger/format.h"
#include "library/libc/image.h"

#include <limits.h>

/* `module` comes zeroed but for its bias. This fills in the range of its code, and its build id or
 * else its stamp. */
void image_file_describe(const struct link_map *map, struct ledger_module *module,
                         char path[PATH_MAX]);
