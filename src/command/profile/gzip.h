/* Writes one gzip stream from parts that can be compressed on different threads. */
#pragma once

#include <stddef.h>

struct gzip_part *gzip_part_new(void);
void gzip_part_add(struct gzip_part *part, const void *bytes, size_t size);

/* Writes the parts in order, and frees them. Returns 0 or a negative error. */
int gzip_write(int fd, struct gzip_part *const *parts, size_t count);
