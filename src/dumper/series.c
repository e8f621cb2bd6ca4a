#include "dumper/series.h"

#include "base/os.h"
#include "base/text.h"
#include "profile/pprof_write.h"
#include "util/file.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { FINAL = 0 };

void series_init(struct series *series, const char *folder, const char *name, pid_t pid)
{
    *series = (struct series){.folder = folder, .pid = pid};
    struct text safe = TEXT_IN(series->name);
    for (size_t left = strlen(name), size; left > 0; name += size, left -= size) {
        size = text_printable(name, left);
        bool kept = size > 1 || isalnum((unsigned char)*name) || strchr("._+-", *name) != NULL;
        size = MAX(size, (size_t)1);
        if (safe.length + size > SERIES_LONGEST_NAME)
            break;
        text_add_bytes(&safe, kept ? name : "_", size);
    }
    if (safe.length == 0)
        text_add(&safe, "_");
}

static char *path_of(const struct series *series, unsigned repeat, unsigned number)
{
    char suffix[16] = "";
    char ordinal[16] = "final";
    if (repeat > 1)
        snprintf(suffix, sizeof suffix, "-%u", repeat);
    if (number != FINAL)
        snprintf(ordinal, sizeof ordinal, "%04u", number);
    return memory_format("%s/heap.%s.%d%s.%s.pb.gz", series->folder, series->name, series->pid,
                         suffix, ordinal);
}

static bool exists(const struct series *series, unsigned repeat, unsigned number)
{
    char *path = path_of(series, repeat, number);
    struct stat file;
    bool found = lstat(path, &file) == 0;
    free(path);
    return found;
}

/* Every series has a first or a final file. */
static unsigned unused_repeat(const struct series *series, unsigned repeat)
{
    while (exists(series, repeat, 1) || exists(series, repeat, FINAL))
        repeat++;
    return repeat;
}

static int open_in_folder(struct draft *draft, const char *folder)
{
    int error = draft_open(draft, folder);
    if (error != -ENOENT)
        return error;
    draft_close(draft);
    char *copy = memory_copy_string(folder);
    error = os_make_folders(copy);
    free(copy);
    return error < 0 ? error : draft_open(draft, folder);
}

int series_write(struct series *series, const struct profile *profile, bool final, char **path)
{
    unsigned number = final ? FINAL : series->count + 1;
    struct draft draft;
    int error = open_in_folder(&draft, series->folder);
    if (error == 0)
        error = pprof_write(profile, draft.fd);
    unsigned repeat = series->repeat != 0 ? series->repeat : unused_repeat(series, 1);
    *path = path_of(series, repeat, number);
    while (error == 0 && (error = draft_publish(&draft, *path)) == -EEXIST) {
        free(*path);
        repeat = unused_repeat(series, repeat + 1);
        *path = path_of(series, repeat, number);
        error = 0;
    }
    draft_close(&draft);
    if (error == 0) {
        series->repeat = repeat;
        series->count += !final;
    }
    return error;
}
