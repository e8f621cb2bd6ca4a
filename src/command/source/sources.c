#include "command/source/sources.h"

#include "command/profile/facts.h"
#include "command/profile/folder.h"
#include "command/profile/pprof_read.h"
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
        error = finder_ignore_if_ended(remotes, i, fetch(&remotes->at[i], parts));
    return error;
}

static char *add_process(pid_t pid, unsigned events, part_list *parts)
{
    remote_list remotes = {0};
    char *error = finder_find(pid, false, &remotes);
    if (error == NULL) {
        remotes.at->flags = events << CONTROL_EVENTS_SHIFT;
        error = sources_fetch(&remotes, parts);
    }
    free(remotes.at);
    return error;
}

static bool is_process(const char *name, pid_t *pid)
{
    return process_parse_id(name, pid) && access(name, F_OK) != 0;
}

char *sources_gather(struct sources sources, part_list *parts)
{
    path_list paths = {0};
    char *error = NULL;
    for (size_t i = 0; error == NULL && i < sources.count; i++) {
        const char *name = sources.names[i];
        pid_t pid;
        error = is_process(name, &pid) ? add_process(pid, sources.events, parts)
                                       : add_source(name, sources.events, &paths);
    }
    folder_keep_latest(&paths);
    for (size_t i = 0; error == NULL && i < paths.count; i++) {
        terminal_progress("Reading profiles", i, paths.count);
        const char *path = paths.at[i];
        const char *cause =
            pprof_read(path, parts_add(parts, memory_copy_string(path), folder_process_of(path)));
        if (cause != NULL)
            error = memory_format("cannot read %s: %s", path, cause);
    }
    terminal_end_progress();
    folder_free(&paths);
    return error;
}

char *sources_read(struct sources sources, struct profile *profile)
{
    part_list parts = {0};
    return parts_finish(&parts, sources_gather(sources, &parts), profile);
}

void sources_mention_descendants(struct sources sources)
{
    pid_t pid;
    if (sources.count != 1 || !is_process(sources.names[0], &pid))
        return;
    remote_list remotes = {0};
    free(finder_find(pid, false, &remotes));
    size_t below = remotes.count > 0 ? finder_count_descendants(remotes.at->pid) : 0;
    if (below > 0)
        terminal_complain(
            "this is process %d alone, without %zu that it has started; see heapledger list",
            remotes.at->pid, below);
    free(remotes.at);
}

bool sources_load(struct sources sources, struct profile *profile)
{
    bool loaded = terminal_fail(sources_read(sources, profile)) == 0;
    if (loaded)
        sources_mention_descendants(sources);
    return loaded;
}
