#include "command/profile/gunzip.h"

#include "command/util/terminal.h"
#include "common/base/compiler.h"
#include "common/base/os.h"
#include "common/ledger/format.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#define ZLIB_CONST
#include <zlib.h>

#define MAX_BYTES GIB
#define TOO_LARGE "it is larger than the limit of 1 GiB, unpacked"

enum { GZIP_WINDOW = 15 + 16, STEP = 256 * 1024 };

static const char *read_all(int fd, struct bytes *content)
{
    struct stat file;
    char magic[sizeof LEDGER_MAGIC] = {0};
    if (pread(fd, magic, sizeof magic - 1, 0) > 0 && strcmp(magic, LEDGER_MAGIC) == 0)
        return "it is a ledger; heapledger recover makes a profile of it";
    if (fstat(fd, &file) == 0 && (uint64_t)file.st_size > MAX_BYTES)
        return TOO_LARGE;
    for (size_t room = 0; content->size <= MAX_BYTES;) {
        if (content->size == room) {
            room = MIN(MAX(2 * room, (size_t)STEP), MAX_BYTES + 1);
            uint8_t *larger = realloc(content->at, room);
            if (larger == NULL)
                return os_error_text(-ENOMEM);
            content->at = larger;
        }
        ssize_t count = read(fd, content->at + content->size, room - content->size);
        if (count <= 0)
            return count < 0 ? os_error_text(-errno) : NULL;
        content->size += (size_t)count;
    }
    return TOO_LARGE;
}

/* If `plain->at` is NULL, this only measures the size. Doing that first refuses a decompression
 * bomb before it has cost any memory. The input may have several gzip members. */
static const char *unpack(struct bytes packed, struct bytes *plain)
{
    static uint8_t discarded[STEP];
    z_stream stream = {.next_in = packed.at, .avail_in = (uInt)packed.size};
    int result = inflateInit2(&stream, GZIP_WINDOW);
    size_t size = 0;
    while (result == Z_OK && size <= MAX_BYTES) {
        stream.next_out = plain->at != NULL ? plain->at + size : discarded;
        stream.avail_out = STEP;
        result = inflate(&stream, Z_NO_FLUSH);
        size += STEP - stream.avail_out;
        if (result == Z_STREAM_END && stream.avail_in > 0)
            result = inflateReset(&stream);
        terminal_progress("Unpacking",
                          packed.size - stream.avail_in + (plain->at ? packed.size : 0),
                          2 * packed.size);
    }
    inflateEnd(&stream);
    plain->size = size;
    if (size > MAX_BYTES)
        return TOO_LARGE;
    if (result == Z_BUF_ERROR)
        return "it is cut short";
    return result == Z_STREAM_END ? NULL : "its compressed data is corrupt";
}

const char *gunzip_file(int fd, struct bytes *content)
{
    *content = (struct bytes){0};
    const char *error = read_all(fd, content);
    if (error != NULL || content->size < 2 || content->at[0] != 0x1f || content->at[1] != 0x8b)
        return error;
    struct bytes packed = *content;
    *content = (struct bytes){0};
    error = unpack(packed, content);
    if (error == NULL) {
        content->at = malloc(content->size + STEP);
        error = content->at != NULL ? unpack(packed, content) : os_error_text(-ENOMEM);
    }
    free(packed.at);
    return error;
}
