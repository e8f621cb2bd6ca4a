#include "command/dumper/thinning.h"

#include "common/base/assert.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { NEAR_LIMIT_WEIGHT = 16 };

/* The cost of deleting a dump is the gap that this would open, divided by the age of that gap. */
static double cost_of_deleting(const struct kept_dump *dumps, size_t count, size_t index)
{
    ASSERT(index + 1 < count && dumps[index].serial < dumps[index + 1].serial);
    uint64_t previous = index > 0 ? dumps[index - 1].serial : 0;
    uint64_t next = dumps[index + 1].serial;
    double cost = (double)(next - previous) / (double)(dumps[count - 1].serial - next + 1);
    return dumps[index].is_near_limit ? cost * (double)NEAR_LIMIT_WEIGHT : cost;
}

size_t thinning_choose(const struct kept_dump *dumps, size_t count, size_t keep)
{
    if (keep == 0 || count <= keep)
        return count;
    size_t cheapest = count;
    for (size_t i = dumps[0].is_first; i + 1 < count; i++)
        if (cheapest == count ||
            cost_of_deleting(dumps, count, i) < cost_of_deleting(dumps, count, cheapest))
            cheapest = i;
    return cheapest;
}

static ino_t inode_at(const char *path)
{
    struct stat file;
    return lstat(path, &file) == 0 ? file.st_ino : 0;
}

static void free_dump(struct kept_dump *dump, bool delete_files)
{
    for (size_t i = 0; i < EVENT_COUNT; i++) {
        /* Someone may have put a file of their own in its place. */
        if (delete_files && dump->paths[i] != NULL && inode_at(dump->paths[i]) == dump->inodes[i])
            unlink(dump->paths[i]);
        free(dump->paths[i]);
    }
}

void thinning_add(struct thinning *thinning, struct kept_dump dump, bool is_automatic)
{
    if (thinning->keep == 0 || !is_automatic) {
        free_dump(&dump, false);
        return;
    }
    size_t last = thinning->dumps.count;
    dump.serial = last > 0 ? thinning->dumps.at[last - 1].serial + 1 : 1;
    for (size_t i = 0; i < EVENT_COUNT; i++)
        dump.inodes[i] = dump.paths[i] != NULL ? inode_at(dump.paths[i]) : 0;
    *VECTOR_ADD(&thinning->dumps) = dump;
    struct kept_dump *dumps = thinning->dumps.at;
    size_t chosen = thinning_choose(dumps, last + 1, thinning->keep);
    if (chosen < last) {
        free_dump(&dumps[chosen], true);
        memmove(&dumps[chosen], &dumps[chosen + 1], (last - chosen) * sizeof *dumps);
        thinning->dumps.count--;
    }
}

void thinning_free(struct thinning *thinning)
{
    VECTOR_FOR_EACH (dump, &thinning->dumps)
        free_dump(dump, false);
    free(thinning->dumps.at);
}
