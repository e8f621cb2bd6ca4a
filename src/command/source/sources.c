#include "command/source/sources.h"

#include "command/dumper/left_ledgers.h"
#include "command/profile/facts.h"
#include "command/profile/folder.h"
#include "command/profile/pprof_read.h"
#include "command/symbol/local_names.h"
#include "command/util/terminal.h"
#include "common/base/options.h"
#include "common/base/os.h"
#include "common/base/values.h"

#include <errno.h>
#include <unistd.h>

unsigned sources_event_of(const char *type)
{
    uint64_t index;
    static const char *const types[] = {"cpu", "wall", "delay", "contentions", "samples", NULL};
    static const unsigned events[] = {EVENTS_CPU, EVENTS_WALL, EVENTS_LOCK, EVENTS_LOCK,
                                      EVENTS_CPU | EVENTS_WALL};
    return type != NULL && values_choice(type, types, &index) ? events[index] : 0;
}

static char *add_source(const char *source, unsigned events, path_list *paths)
{
    size_t before = paths->count;
    int error = folder_list(source, paths);
    folder_keep_event(paths, before, events);
    if (error == -ENOTDIR)
        *VECTOR_ADD(paths) = memory_copy_string(source);
    if (paths->count > before)
        return NULL;
    return memory_format("cannot read %s: %s", source,
                         error < 0 ? os_error_text(error) : "the folder has no profiles (*.pb.gz)");
}

static char *fetch(struct remote *remote, part_list *parts)
{
    struct profile *profile = parts_add(parts, memory_format("process %d", remote->pid), NULL);
    char *error = remote_profile(remote, CONTROL_FETCH, profile);
    if (error != NULL) {
        parts_drop_last(parts);
        return error;
    }
    const char *name = facts_text(profile, FACT_NAME);
    const char *pid = facts_text(profile, FACT_PID);
    parts->at[parts->count - 1].process =
        memory_format("%s.%s", name != NULL ? name : "", pid != NULL ? pid : "");
    return NULL;
}

char *sources_fetch(const remote_list *remotes, part_list *parts)
{
    char *error = NULL;
    for (size_t i = 0; error == NULL && i < remotes->count; i++)
        error = finder_ignore_if_ended(remotes, &remotes->at[i], fetch(&remotes->at[i], parts));
    return error;
}

/* Changes `*pid` to the host's id, which differs if it was that of `heapledger run`. */
static char *add_process(pid_t *pid, unsigned events, part_list *parts)
{
    AUTO_FREE remote_list remotes = {0};
    char *error = finder_find(*pid, false, &remotes);
    if (error != NULL)
        return error;
    *pid = remotes.at->pid;
    remotes.at->flags = events << CONTROL_EVENTS_SHIFT;
    return fetch(remotes.at, parts);
}

bool sources_is_process(const char *name, pid_t *pid)
{
    return process_parse_id(name, pid) && access(name, F_OK) != 0;
}

char *sources_gather(struct sources sources, part_list *parts, pid_t *lone_process)
{
    path_list paths = {0};
    char *error = NULL;
    pid_t pid = 0;
    for (size_t i = 0; error == NULL && i < sources.count; i++) {
        const char *name = sources.names[i];
        error = sources_is_process(name, &pid) ? add_process(&pid, sources.events, parts)
                                               : add_source(name, sources.events, &paths);
    }
    *lone_process = sources.count == 1 && paths.count == 0 ? pid : 0;
    folder_keep_latest(&paths);
    for (size_t i = 0; error == NULL && i < paths.count; i++) {
        terminal_progress("Reading profiles", i, paths.count);
        const char *path = paths.at[i];
        const char *cause = pprof_read_naming(
            path, parts_add(parts, memory_copy_string(path), folder_process_of(path)),
            local_names_add);
        /* A dumper may have deleted an automatic dump since the folder was listed. */
        if (cause != NULL && parts->count + (paths.count - i) > 2 && folder_has_lost(path))
            parts_drop_last(parts);
        else if (cause != NULL)
            error = memory_format("cannot read %s: %s", path, cause);
    }
    terminal_end_progress();
    folder_free(&paths);
    return error;
}

void sources_mention_descendants(pid_t lone_process)
{
    size_t below = lone_process != 0 ? finder_count_descendants(lone_process) : 0;
    if (below > 0)
        terminal_complain(
            "this is process %d alone, without %zu that it has started; see heapledger list",
            lone_process, below);
}

struct profile sources_load(struct sources sources)
{
    part_list parts = {0};
    pid_t lone_process;
    struct profile profile;
    for (size_t i = 0; i < sources.count; i++)
        if (left_ledgers_exist(sources.names[i]))
            terminal_complain(
                "a killed process has no final profile yet; run heapledger recover %s",
                terminal_quote(sources.names[i]));
    char *error = sources_gather(sources, &parts, &lone_process);
    if (terminal_fail(parts_finish(&parts, error, &profile)) != 0)
        exit(STATUS_BAD_INPUT);
    sources_mention_descendants(lone_process);
    return profile;
}
