/* Each part is a run of deflate blocks that ends on a whole byte, so parts can simply be joined. */
#include "command/profile/gzip.h"

#include "command/util/file.h"
#include "command/util/memory.h"

#include <endian.h>
#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#define ZLIB_CONST
#include <zlib.h>

enum { RAW_WINDOW = -15, MEMORY_LEVEL = 8, OUTPUT_STEP = 16 * 1024 };

struct gzip_part {
    z_stream stream;
    bool ready;
    uLong checksum;
    VECTOR(Bytef) output;
};

struct gzip_part *gzip_part_new(void)
{
    struct gzip_part *part = NEW(struct gzip_part, 1);
    part->ready = deflateInit2(&part->stream, Z_BEST_SPEED, Z_DEFLATED, RAW_WINDOW, MEMORY_LEVEL,
                               Z_DEFAULT_STRATEGY) == Z_OK;
    return part;
}

static void drain(struct gzip_part *part, int flush)
{
    for (bool full = part->ready; full; full = part->stream.avail_out == 0) {
        part->stream.next_out = VECTOR_EXTEND(&part->output, OUTPUT_STEP);
        part->stream.avail_out = OUTPUT_STEP;
        deflate(&part->stream, flush);
        part->output.count -= part->stream.avail_out;
    }
}

void gzip_part_add(struct gzip_part *part, const void *bytes, size_t size)
{
    if (size == 0)
        return;
    part->checksum = crc32_z(part->checksum, bytes, size);
    part->stream.next_in = bytes;
    part->stream.avail_in = (uInt)size;
    drain(part, Z_NO_FLUSH);
}

int gzip_write(int fd, struct gzip_part *const *parts, size_t count)
{
    static const unsigned char header[] = {0x1f, 0x8b, Z_DEFLATED, 0, 0, 0, 0, 0, 0, 3};
    int error = file_write_all(fd, header, sizeof header);
    uLong checksum = 0;
    uLong size = 0;
    for (size_t i = 0; i < count; i++) {
        struct gzip_part *part = parts[i];
        drain(part, i + 1 < count ? Z_SYNC_FLUSH : Z_FINISH);
        if (error == 0)
            error = part->ready ? file_write_all(fd, part->output.at, part->output.count) : -ENOMEM;
        checksum = crc32_combine(checksum, part->checksum, (z_off_t)part->stream.total_in);
        size += part->stream.total_in;
        deflateEnd(&part->stream);
        free(part->output.at);
        free(part);
    }
    const uint32_t trailer[] = {htole32((uint32_t)checksum), htole32((uint32_t)size)};
    return error != 0 ? error : file_write_all(fd, trailer, sizeof trailer);
}
