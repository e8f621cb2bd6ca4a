/* Fuzzes `validate` and `recover`. A ledger is mostly zeros, so an input is a list of changes to
 * those 64-byte lines of a real ledger that are in use. */
#include "fuzz.h"

#include "command/history/journal.h"
#include "command/profile/gzip.h"
#include "command/profile/pprof_read.h"
#include "command/recover/audit.h"
#include "command/recover/recovery.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { LINE = 64, CUT = 0xff };

struct change {
    uint16_t line; /* among those in use */
    uint8_t offset;
    uint8_t size; /* or CUT, which ends the file there */
    uint8_t bytes[8];
};

static byte_list original;
static VECTOR(size_t) lines;

static void load(void)
{
    char *path = fuzz_sample_path("ledger.gz");
    int fd = open(path, O_RDONLY);
    REQUIRE(gzip_read_file(fd, &original) == NULL);
    close(fd);
    free(path);
    static const char zeros[LINE];
    for (size_t at = 0; at + 2 * (size_t)LINE <= original.count; at += LINE)
        if (memcmp(original.at + at, zeros, LINE) != 0)
            *VECTOR_ADD(&lines) = at;
}

/* Without this, the checksums would reject nearly every input before it reached other code. */
static void fix_checksums(uint8_t *bytes)
{
    struct ledger_header header;
    memcpy(&header, bytes, sizeof header);
    header.checksum = ledger_checksum(&header);
    memcpy(bytes, &header, sizeof header);
    size_t at;
    memcpy(&at, original.at + offsetof(struct ledger_header, capacity), sizeof at);
    struct journal_head head;
    memcpy(&head, bytes + at, sizeof head);
    if (head.size <= original.count - at - sizeof head)
        head.checksum = hash_bytes(bytes + at + sizeof head, head.size);
    memcpy(bytes + at, &head, sizeof head);
}

static void write_changed(int fd, struct input input)
{
    static uint8_t *bytes;
    bytes = bytes != NULL ? bytes : NEW(uint8_t, original.count);
    memcpy(bytes, original.at, original.count);
    size_t size = original.count;
    struct change change;
    for (size_t at = 0; at + sizeof change <= input.size; at += sizeof change) {
        memcpy(&change, input.bytes + at, sizeof change);
        size_t place = lines.at[change.line % lines.count] + change.offset % LINE;
        if (change.size == CUT)
            size = MIN(size, place);
        else
            memcpy(bytes + place, change.bytes, 1 + change.size % sizeof change.bytes);
    }
    if (input.size % 2 == 0)
        fix_checksums(bytes);
    for (size_t i = 0, done = 0; i < lines.count; i++) {
        size_t start = MAX(lines.at[i] - lines.at[i] % OS_PAGE, done);
        done = MIN(ROUND_UP(lines.at[i] + 2 * (size_t)LINE, OS_PAGE), original.count);
        REQUIRE(done == start || pwrite(fd, bytes + start, done - start, (off_t)start) > 0);
    }
    REQUIRE(ftruncate(fd, (off_t)size) == 0);
}

void fuzz_ledger(struct input input)
{
    if (original.at == NULL)
        load();
    int fd = open("input", O_RDWR | O_CREAT | O_TRUNC, 0600);
    write_changed(fd, input);
    free(audit_file(fd));
    close(fd);
    struct recovery recovery = recovery_run("input", ".");
    REQUIRE(recovery.profile != NULL || recovery.message != NULL);
    if (recovery.profile != NULL) {
        struct profile profile;
        REQUIRE(pprof_read(recovery.profile, &profile) == NULL && unlink(recovery.profile) == 0);
        profile_free(&profile);
    }
    free(recovery.profile);
    free(recovery.message);
}
