/* Reads a whole file into memory, and unpacks it if it is gzipped. For one thread at a time. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct bytes {
    uint8_t *at;
    size_t size;
};

/* Returns NULL, or the cause of failure. The caller frees `content->at` either way. */
const char *gunzip_file(int fd, struct bytes *content);
