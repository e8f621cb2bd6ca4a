#include "dumper/thinning.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ALARM_WEIGHT = 16 };

static ino_t inode_at(const char *path)
{
    struct stat file;
    return lstat(path, &file) == 0 ? file.st_ino : 0;
}

/* The gap that would open without it, as a share of that gap's age. */
static double worth_of(const struct thinning *thinning, size_t index)
{
    const struct kept_dump *dump = &thinning->dumps.at[index];
    uint64_t before = index > 0 ? dump[-1].serial : 0;
    double worth =
        (double)(dump[1].serial - before) / (double)(thinning->serial - dump[1].serial + 1);
    return dump->is_alarm ? worth * ALARM_WEIGHT : worth;
}

void thinning_add(struct thinning *thinning, const char *path, bool is_first, bool is_alarm)
{
    if (thinning->keep == 0)
        return;
    *VECTOR_ADD(&thinning->dumps) = (struct kept_dump){memory_copy_string(path), inode_at(path),
                                                       ++thinning->serial, is_first, is_alarm};
    struct kept_dump *dumps = thinning->dumps.at;
    size_t least = dumps[0].is_first;
    if (thinning->dumps.count <= MAX(thinning->keep, least + 1))
        return;
    for (size_t i = least + 1; i + 1 < thinning->dumps.count; i++)
        if (worth_of(thinning, i) < worth_of(thinning, least))
            least = i;
    /* Someone may have put a file of their own in its place. */
    if (inode_at(dumps[least].path) == dumps[least].inode)
        unlink(dumps[least].path);
    free(dumps[least].path);
    memmove(&dumps[least], &dumps[least + 1], (--thinning->dumps.count - least) * sizeof *dumps);
}

void thinning_free(struct thinning *thinning)
{
    for (size_t i = 0; i < thinning->dumps.count; i++)
        free(thinning->dumps.at[i].path);
    free(thinning->dumps.at);
}
