#include "profile/gzip.h"

#include "util/file.h"
#include "util/memory.h"

#include <errno.h>
#include <stdbool.h>
#define ZLIB_CONST
#include <zlib.h>

enum { GZIP_WINDOW = 15 + 16, MEMORY_LEVEL = 8 };

struct gzip {
    z_stream stream;
    int fd;
    int error;
    unsigned char output[64 * 1024];
};

struct gzip *gzip_open(int fd)
{
    struct gzip *gzip = NEW(struct gzip, 1);
    gzip->fd = fd;
    if (deflateInit2(&gzip->stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        gzip->error = -ENOMEM;
    return gzip;
}

static void drain(struct gzip *gzip, int flush)
{
    for (bool full = true; full && gzip->error == 0;) {
        gzip->stream.next_out = gzip->output;
        gzip->stream.avail_out = sizeof gzip->output;
        deflate(&gzip->stream, flush);
        full = gzip->stream.avail_out == 0;
        gzip->error =
            file_write_all(gzip->fd, gzip->output, sizeof gzip->output - gzip->stream.avail_out);
    }
}

void gzip_write(struct gzip *gzip, const void *bytes, size_t size)
{
    gzip->stream.next_in = bytes;
    gzip->stream.avail_in = (uInt)size;
    drain(gzip, Z_NO_FLUSH);
}

int gzip_close(struct gzip *gzip)
{
    drain(gzip, Z_FINISH);
    deflateEnd(&gzip->stream);
    int error = gzip->error;
    free(gzip);
    return error;
}
