/* Compresses into gzip members. A gzip file may be several members in a row, which both our reader
 * and Go's accept, so each thread can compress a member of its own. */
#pragma once

#include "command/util/memory.h"

#include <stdint.h>

typedef VECTOR(uint8_t) byte_list;

struct gzip_member *gzip_begin(void);
void gzip_add(struct gzip_member *member, const void *bytes, size_t size);

/* Appends the finished member to `file`, and frees it. */
void gzip_end(struct gzip_member *member, byte_list *file);
