#include "command/recover/recovery.h"

#include "command/dumper/ledger_file_lock.h"
#include "command/dumper/profile_files.h"
#include "command/recover/audit.h"
#include "command/snapshot/host_model.h"
#include "command/util/file.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_REPEATS = 1 << 20 };

static struct recovery failure(const char *path, const char *cause)
{
    return (struct recovery){.remark = memory_format("cannot recover %s: %s", path, cause),
                             .failed = true};
}

/* The first module whose frames have no names for want of its file, or NULL. */
static const char *missing_module(const struct host_code *code, const struct profile *profile)
{
    for (size_t i = 0; i < profile->locations.count; i++) {
        uint32_t mapping = profile->locations.at[i].mapping;
        const struct host_module *module = mapping != 0 ? &code->modules.at[mapping - 1] : NULL;
        if (module != NULL && module->symbols != NULL && module->path[0] == '/' &&
            !symbols_has_file(module->symbols))
            return module->path;
    }
    return NULL;
}

static char *make_profile(struct host_model *model, const char *damage, struct profile *profile)
{
    const struct ledger_header *header = model->reader->view.header;
    struct journal journal;
    journal_read(&journal, model->reader->fd, header->capacity);
    history_restore(&model->history, &journal);
    journal_free(&journal);
    model->reader->damaged |= damage != NULL;
    uint64_t time = MAX(LOAD(&header->seen), LOAD(&header->round_started));
    char *fault =
        host_model_profile(model, (struct occasion){.trigger = "recovered", .time = time}, profile);
    if (damage != NULL)
        profile_comment(profile, "damage: %s", damage);
    if (header->boot != os_boot_id())
        profile_comment(profile, "warning: recovered after a restart or on another machine; if the "
                                 "machine crashed, the last changes may be missing");
    return fault;
}

static char *dispose(const char *path, int fd, const char *damage, const char *missing)
{
    if (damage != NULL) {
        char *kept = memory_format("%s" RECOVERY_DAMAGED_EXTENSION, path);
        bool renamed = fnmatch("*" LEDGER_EXTENSION, path, 0) == 0 &&
                       renameat2(AT_FDCWD, path, AT_FDCWD, kept, RENAME_NOREPLACE) == 0;
        char *remark =
            memory_format("the profile is partial, as the ledger is damaged: %s; it is kept as %s",
                          damage, renamed ? kept : path);
        free(kept);
        return remark;
    }
    int error = ledger_file_remove(fd, path);
    if (error < 0)
        return memory_format("cannot remove %s: %s", path, os_error_text(error));
    return missing == NULL ? NULL
                           : memory_format("%s is gone or is another build, so its frames have no "
                                           "names; add them with heapledger symbolize",
                                           missing);
}

static struct recovery recover(struct reader *reader, const char *path, const char *folder)
{
    const struct ledger_header *header = reader->view.header;
    char *damage = audit_ledger(reader);
    if (damage == NULL && LOAD(&header->dormant))
        return (struct recovery){
            .remark = ledger_file_remove(reader->fd, path) == 0
                          ? memory_format("removed %s, whose process never recorded", path)
                          : NULL};
    pid_t pid = (pid_t)(header->pid & INT32_MAX);
    struct host_model model;
    struct series series;
    struct profile profile;
    host_model_init(&model, reader, pid, false);
    profile_files_init(&series, folder, reader, pid);
    series.repeat = LOAD(&header->repeat) % MOST_REPEATS;
    series.has_file = true;
    char *fault = make_profile(&model, damage, &profile);
    if (fault == NULL)
        fault = damage != NULL && profile.samples.count == 0
                    ? memory_copy_string(damage)
                    : profile_files_write(&series, &(struct profile_set){EVENTS_HEAP, {profile}},
                                          SERIES_FINAL);
    struct recovery recovery = fault != NULL
                                   ? failure(path, fault)
                                   : (struct recovery){
                                         .profile = memory_copy_string(series.latest),
                                         .remark = dispose(path, reader->fd, damage,
                                                           missing_module(&model.code, &profile)),
                                     };
    free(fault);
    free(damage);
    profile_free(&profile);
    profile_files_free(&series);
    host_model_free(&model);
    return recovery;
}

/* To write if it can, as custody needs that. */
static int open_ledger(const char *path, bool *writable)
{
    int handle = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (handle < 0)
        return -errno;
    struct stat file;
    int readable = fstat(handle, &file) == 0 && S_ISREG(file.st_mode)
                       ? file_reopen(handle, O_RDONLY)
                       : -EINVAL;
    close(handle);
    int fd = readable >= 0 ? file_reopen(readable, O_RDWR) : readable;
    *writable = fd >= 0;
    if (!*writable)
        return readable;
    close(readable);
    return fd;
}

struct recovery recovery_run(const char *path, const char *folder)
{
    bool writable = false;
    int fd = open_ledger(path, &writable);
    if (fd < 0)
        return failure(path, fd == -EINVAL ? "it is not a regular file, and links are not followed"
                                           : os_error_text(fd));
    struct recovery recovery = {0};
    struct reader reader;
    const char *fault = NULL;
    if (ledger_file_host_lives(fd)) {
        recovery.remark = memory_format("leaving %s alone: its process is running", path);
    } else if (writable && !ledger_file_lock(fd)) {
        recovery.remark =
            memory_format("leaving %s alone: its final profile is being written", path);
    } else if ((fault = reader_open_copy(&reader, fd)) != NULL) {
        recovery = failure(path, fault);
    } else {
        recovery = recover(&reader, path, folder);
        reader_close(&reader);
    }
    close(fd);
    return recovery;
}
