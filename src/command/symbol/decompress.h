/* Unpacks xz and zstd, with libraries that are loaded when they are first needed. Thread-safe. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Returns bytes to free, or NULL if the input is damaged or liblzma.so.5 is missing. */
void *decompress_xz(const void *packed, size_t packed_size, size_t *size);

/* False unless exactly `size` bytes came out, or if libzstd.so.1 is missing. */
bool decompress_zstd(const void *packed, size_t packed_size, void *bytes, size_t size);
