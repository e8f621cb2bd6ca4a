#include "command/history/journal.h"

#include "common/base/hash.h"

#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#define MAX_SIZE (256 * MIB)

void *journal_add(struct journal *journal, enum journal_kind kind, const void *records, size_t size)
{
    size_t bytes = ROUND_UP(size, sizeof(uint64_t));
    struct journal_section *section =
        (void *)VECTOR_EXTEND(&journal->sections, sizeof *section + bytes);
    *section = (struct journal_section){kind, (uint32_t)bytes};
    memset(section + 1, 0, bytes);
    return records != NULL ? memcpy(section + 1, records, size) : section + 1;
}

const void *journal_find(const struct journal *journal, enum journal_kind kind, size_t *count,
                         size_t size)
{
    *count = 0;
    for (size_t at = 0; at + sizeof(struct journal_section) <= journal->sections.count;) {
        const struct journal_section *section = (const void *)(journal->sections.at + at);
        at += sizeof *section + section->size;
        if (at > journal->sections.count || section->size % sizeof(uint64_t) != 0)
            break;
        if (section->kind == kind) {
            *count = section->size / size;
            return section + 1;
        }
    }
    return NULL;
}

void journal_write(const struct journal *journal, int ledger, uint64_t offset)
{
    size_t size = journal->sections.count;
    struct journal_head head = {hash_bytes(journal->sections.at, size), (uint32_t)size,
                                journal->round};
    /* A failure costs only the history, and only if the dumper then dies. */
    if (size <= MAX_SIZE)
        pwritev(ledger, (struct iovec[]){{&head, sizeof head}, {journal->sections.at, size}}, 2,
                (off_t)offset);
}

struct journal journal_read(int ledger, uint64_t offset)
{
    struct journal_head head;
    if (pread(ledger, &head, sizeof head, (off_t)offset) != sizeof head || head.size > MAX_SIZE ||
        head.size == 0)
        return (struct journal){0};
    struct journal journal = {.round = head.round};
    char *bytes = VECTOR_EXTEND(&journal.sections, head.size);
    if (pread(ledger, bytes, head.size, (off_t)(offset + sizeof head)) != head.size ||
        hash_bytes(bytes, head.size) != head.checksum)
        journal.sections.count = 0;
    return journal;
}
