#include "command/dumper/profile_files.h"

#include "command/profile/pprof_write.h"
#include "command/util/file.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

enum { FINAL = 0 }; /* in place of the number of a dump */

void profile_files_init(struct profile_files *files, const char *folder,
                        const struct reader *reader, pid_t pid, bool sync_final)
{
    const struct ledger_header *header = reader->view.header;
    *files = (struct profile_files){.folder = folder, .pid = pid, .sync_final = sync_final};
    files->thinning.keep = UNTRUSTED(header->keep);
    char name[LEDGER_MAX_TEXT + 1];
    struct text safe = TEXT_IN(files->name);
    text_add_file_name(&safe, reader_text(reader, header->name, name), PROFILE_FILES_MAX_NAME);
}

void profile_files_free(struct profile_files *files)
{
    thinning_free(&files->thinning);
    free(files->latest);
}

static char *path_of(const struct profile_files *files, size_t event, unsigned repeat,
                     unsigned number)
{
    char suffix[16] = "";
    char ordinal[16] = "final";
    if (repeat > 1)
        snprintf(suffix, sizeof suffix, "-%u", repeat);
    if (number != FINAL)
        snprintf(ordinal, sizeof ordinal, "%04u", number);
    return memory_format("%s/%s.%s.%d%s.%s.pb.gz", files->folder, EVENT_NAMES[event], files->name,
                         files->pid, suffix, ordinal);
}

static bool exists(const struct profile_files *files, unsigned repeat, unsigned number)
{
    for (size_t event = 0; event < EVENT_COUNT; event++) {
        AUTO_FREE char *path = path_of(files, event, repeat, number);
        if (lstat(path, &(struct stat){0}) == 0)
            return true;
    }
    return false;
}

/* Any process that has left files here has left its first or its final one. */
static unsigned unused_repeat(const struct profile_files *files, unsigned repeat)
{
    while (exists(files, repeat, 1) || exists(files, repeat, FINAL))
        repeat++;
    return repeat;
}

static int open_in_folder(struct draft *draft, const char *folder)
{
    int error = draft_open(draft, folder);
    if (error != -ENOENT)
        return error;
    draft_close(draft);
    AUTO_FREE char *copy = memory_copy_string(folder);
    error = os_make_folders(copy);
    return error < 0 ? error : draft_open(draft, folder);
}

static int publish(struct profile_files *files, struct draft *draft, size_t event, unsigned number,
                   char **path)
{
    unsigned repeat = files->repeat != 0 ? files->repeat : unused_repeat(files, 1);
    for (;; repeat = unused_repeat(files, repeat + 1)) {
        free(*path);
        *path = path_of(files, event, repeat, number);
        int error = draft_publish(draft, *path);
        if (error == 0)
            files->repeat = repeat;
        if (error != -EEXIST)
            return error;
    }
}

/* Sets `*path`, which the caller frees, even after an error. */
static int write_file(struct profile_files *files, const struct profile *profile, size_t event,
                      unsigned number, char **path)
{
    bool must_sync = number == FINAL && files->sync_final;
    *path = path_of(files, event, files->repeat, number);
    AUTO(draft_close) struct draft draft;
    int error = open_in_folder(&draft, files->folder);
    if (error == 0)
        error = pprof_write(profile, draft.fd);
    if (error == 0 && must_sync)
        error = file_sync(draft.fd);
    if (error == 0)
        error = publish(files, &draft, event, number, path);
    if (error == 0 && must_sync)
        error = file_sync_folder(files->folder);
    return error;
}

char *profile_files_write(struct profile_files *files, const struct profile_set *set,
                          enum trigger trigger)
{
    unsigned number = trigger >= TRIGGER_EXIT ? FINAL : files->count + 1;
    struct kept_dump dump = {.is_first = number == 1,
                             .is_near_limit = trigger == TRIGGER_NEAR_LIMIT};
    char *message = NULL;
    const char *latest = NULL;
    /* The first event is written last, so that whoever sees its file finds the others too. */
    for (size_t event = EVENT_COUNT; message == NULL && event-- > 0;) {
        if (!(set->events >> event & 1))
            continue;
        AUTO_FREE char *path = NULL;
        int error = write_file(files, &set->profiles[event], event, number, &path);
        if (error == 0)
            latest = dump.paths[event] = memory_copy_string(path);
        else
            message = memory_format("cannot write %s: %s", path, os_error_text(error));
    }
    if (latest != NULL) {
        files->count += number != FINAL;
        free(files->latest);
        files->latest = memory_copy_string(latest);
        thinning_add(&files->thinning, dump,
                     trigger == TRIGGER_INTERVAL || trigger == TRIGGER_GROWTH ||
                         dump.is_near_limit);
    }
    return message;
}
