#include "command/symbol/decompress.h"

#include "command/util/shared_library.h"
#include "common/base/compiler.h"

#include <stdint.h>
#include <stdlib.h>

void *decompress_xz(const void *packed, size_t packed_size, size_t *size)
{
    enum { XZ_OK = 0, XZ_NO_ROOM = 10 };
    static const char *const names[] = {"lzma_stream_buffer_decode", NULL};
    int (*decode)(uint64_t * memory_limit, uint32_t flags, const void *allocator, const void *in,
                  size_t *in_used, size_t in_size, void *out, size_t *out_used, size_t out_size);
    if (shared_library_load("liblzma.so.5", names, (void *)&decode) != NULL)
        return NULL;
    int status = XZ_NO_ROOM;
    for (size_t room = 16 * packed_size + 1; status == XZ_NO_ROOM && room <= GIB; room *= 4) {
        void *bytes = malloc(room);
        if (bytes == NULL)
            break;
        *size = 0;
        status =
            decode(&(uint64_t){GIB}, 0, NULL, packed, &(size_t){0}, packed_size, bytes, size, room);
        if (status == XZ_OK)
            return bytes;
        free(bytes);
    }
    return NULL;
}

bool decompress_zstd(const void *packed, size_t packed_size, void *bytes, size_t size)
{
    static const char *const names[] = {"ZSTD_decompress", NULL};
    size_t (*decode)(void *out, size_t out_size, const void *in, size_t in_size);
    return shared_library_load("libzstd.so.1", names, (void *)&decode) == NULL &&
           decode(bytes, size, packed, packed_size) == size;
}
