#include "command/profile/gzip.h"

#include "common/base/assert.h"

#include <string.h>
#define ZLIB_CONST
#include <zlib.h>

enum { GZIP_WINDOW = 15 + 16, MEMORY_LEVEL = 8, OUTPUT_STEP = 16 * 1024 };

struct gzip_member {
    z_stream stream;
    byte_list output;
};

/* It never returns NULL, which leaves zlib no way to fail. */
static void *allocate(void *argument, uInt count, uInt size)
{
    (void)argument;
    return memory_new(count, size);
}

struct gzip_member *gzip_begin(void)
{
    struct gzip_member *member = NEW(struct gzip_member, 1);
    member->stream.zalloc = allocate;
    int result = deflateInit2(&member->stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, MEMORY_LEVEL,
                              Z_DEFAULT_STRATEGY);
    ASSERT(result == Z_OK);
    return member;
}

static void drain(struct gzip_member *member, int flush)
{
    do {
        member->stream.next_out = VECTOR_EXTEND(&member->output, OUTPUT_STEP);
        member->stream.avail_out = OUTPUT_STEP;
        deflate(&member->stream, flush);
        member->output.count -= member->stream.avail_out;
    } while (member->stream.avail_out == 0);
}

void gzip_add(struct gzip_member *member, const void *bytes, size_t size)
{
    member->stream.next_in = bytes;
    member->stream.avail_in = (uInt)size;
    drain(member, Z_NO_FLUSH);
}

void gzip_end(struct gzip_member *member, byte_list *file)
{
    drain(member, Z_FINISH);
    deflateEnd(&member->stream);
    memcpy(VECTOR_EXTEND(file, member->output.count), member->output.at, member->output.count);
    free(member->output.at);
    free(member);
}
