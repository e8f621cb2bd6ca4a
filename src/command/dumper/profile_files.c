#include "command/dumper/profile_files.h"

#include "command/profile/pprof_write.h"
#include "command/util/file.h"
#include "common/base/os.h"
#include "common/base/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { FINAL = 0 };

void profile_files_init(struct series *series, const char *folder, const struct reader *reader,
                        pid_t pid)
{
    const struct ledger_header *header = reader->view.header;
    *series =
        (struct series){.folder = folder, .pid = pid, .thinning.keep = UNTRUSTED(header->keep)};
    char name[LEDGER_LONGEST_TEXT + 1];
    struct text safe = TEXT_IN(series->name);
    text_add_file_name(&safe, reader_text(reader, header->name, name), SERIES_LONGEST_NAME);
}

void profile_files_free(struct series *series)
{
    thinning_free(&series->thinning);
    free(series->latest);
}

static char *path_of(const struct series *series, size_t event, unsigned repeat, unsigned number)
{
    char suffix[16] = "";
    char ordinal[16] = "final";
    if (repeat > 1)
        snprintf(suffix, sizeof suffix, "-%u", repeat);
    if (number != FINAL)
        snprintf(ordinal, sizeof ordinal, "%04u", number);
    return memory_format("%s/%s.%s.%d%s.%s.pb.gz", series->folder, EVENT_NAMES[event], series->name,
                         series->pid, suffix, ordinal);
}

static bool exists(const struct series *series, unsigned repeat, unsigned number)
{
    bool found = false;
    for (size_t event = 0; event < EVENT_COUNT; event++) {
        char *path = path_of(series, event, repeat, number);
        found |= lstat(path, &(struct stat){0}) == 0;
        free(path);
    }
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

static int publish(struct series *series, struct draft *draft, size_t event, unsigned number,
                   char **path)
{
    unsigned repeat = series->repeat != 0 ? series->repeat : unused_repeat(series, 1);
    for (;; repeat = unused_repeat(series, repeat + 1)) {
        free(*path);
        *path = path_of(series, event, repeat, number);
        int error = draft_publish(draft, *path);
        if (error == 0)
            series->repeat = repeat;
        if (error != -EEXIST)
            return error;
    }
}

/* Either way it gives the path, which the caller frees. */
static int write_file(struct series *series, const struct profile *profile, size_t event,
                      unsigned number, char **path)
{
    bool must_last = number == FINAL && series->has_file;
    *path = path_of(series, event, series->repeat, number);
    struct draft draft;
    int error = open_in_folder(&draft, series->folder);
    if (error == 0)
        error = pprof_write(profile, draft.fd);
    if (error == 0 && must_last)
        error = file_sync(draft.fd);
    if (error == 0)
        error = publish(series, &draft, event, number, path);
    if (error == 0 && must_last)
        error = file_sync_folder(series->folder);
    draft_close(&draft);
    return error;
}

char *profile_files_write(struct series *series, const struct profile_set *set,
                          enum series_kind kind)
{
    unsigned number = kind == SERIES_FINAL ? FINAL : series->count + 1;
    char *paths[EVENT_COUNT] = {0};
    char *fault = NULL;
    size_t count = 0;
    /* The first event comes last, so that whoever sees its file finds the others too. */
    for (size_t event = EVENT_COUNT; fault == NULL && event-- > 0;) {
        if (!(set->events >> event & 1))
            continue;
        int error = write_file(series, &set->profiles[event], event, number, &paths[count]);
        if (error < 0)
            fault = memory_format("cannot write %s: %s", paths[count], os_error_text(error));
        count += error == 0;
    }
    if (count > 0) {
        series->count += kind != SERIES_FINAL;
        free(series->latest);
        series->latest = memory_copy_string(paths[count - 1]);
    }
    if (count > 0 && (kind == SERIES_ROUTINE || kind == SERIES_ALARM))
        thinning_add(&series->thinning, paths, count, number == 1, kind == SERIES_ALARM);
    for (size_t i = 0; i < EVENT_COUNT; i++)
        free(paths[i]);
    return fault;
}
