#include "command/dumper/thinning.h"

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
    return dump->is_alarm ? worth * (double)ALARM_WEIGHT : worth;
}

static void forget(struct kept_dump *dump, bool with_files)
{
    for (size_t i = 0; i < EVENT_COUNT && dump->paths[i] != NULL; i++) {
        /* Someone may have put a file of their own in its place. */
        if (with_files && inode_at(dump->paths[i]) == dump->inodes[i])
            unlink(dump->paths[i]);
        free(dump->paths[i]);
    }
}

void thinning_add(struct thinning *thinning, char *const *paths, size_t count, bool is_first,
                  bool is_alarm)
{
    if (thinning->keep == 0)
        return;
    struct kept_dump dump = {
        .serial = ++thinning->serial, .is_first = is_first, .is_alarm = is_alarm};
    for (size_t i = 0; i < count; i++) {
        dump.paths[i] = memory_copy_string(paths[i]);
        dump.inodes[i] = inode_at(paths[i]);
    }
    *VECTOR_ADD(&thinning->dumps) = dump;
    struct kept_dump *dumps = thinning->dumps.at;
    size_t least = dumps[0].is_first;
    if (thinning->dumps.count <= MAX(thinning->keep, least + 1))
        return;
    for (size_t i = least + 1; i + 1 < thinning->dumps.count; i++)
        if (worth_of(thinning, i) < worth_of(thinning, least))
            least = i;
    forget(&dumps[least], true);
    memmove(&dumps[least], &dumps[least + 1], (--thinning->dumps.count - least) * sizeof *dumps);
}

void thinning_free(struct thinning *thinning)
{
    for (size_t i = 0; i < thinning->dumps.count; i++)
        forget(&thinning->dumps.at[i], false);
    free(thinning->dumps.at);
}
