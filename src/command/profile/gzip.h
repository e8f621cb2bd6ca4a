/* Writes and reads gzip. A gzip file may be several members in a row, which both our reader and
 * Go's accept, so each thread can compress a member of its own. */
#pragma once

#include "command/util/memory.h"

typedef VECTOR(uint8_t) byte_list;

struct gzip_member *gzip_begin(void);

/* Gives room for the member's next bytes, which the caller fills before its next call. */
uint8_t *gzip_extend(struct gzip_member *member, size_t size);

/* Appends the finished member to `file`, and frees it. */
void gzip_end(struct gzip_member *member, byte_list *file);

/* Reads a whole file into an empty list, and unpacks it if it is gzipped. Returns NULL, or the
 * cause of failure. The caller frees `content->at` either way. For one thread at a time. */
const char *gzip_read_file(int fd, byte_list *content);
