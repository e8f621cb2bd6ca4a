/* Writes a gzip stream to a descriptor. */
#pragma once

#include <stddef.h>

struct gzip *gzip_open(int fd);

/* A failure is kept for gzip_close. */
void gzip_write(struct gzip *gzip, const void *bytes, size_t size);

/* Returns 0 or a negative error. The descriptor stays open. */
int gzip_close(struct gzip *gzip);
