#include "command/control/finder.h"

#include "common/base/os.h"
#include "common/base/text.h"
#include "common/ledger/format.h"
#include "common/protocol/marker.h"

#include <errno.h>
#include <string.h>

/* A process this young may have yet to load the library. */
#define YOUTH SECOND
#define RETRY (10 * MILLISECOND)

enum { MOST_ANCESTORS = 1024 };

enum sighting { SEEN_NOTHING, SEEN_LIBRARY, SEEN_HOST, SEEN_FORBIDDEN };

static enum sighting look_at(pid_t pid, struct remote *remote)
{
    *remote = (struct remote){.pid = pid};
    FILE *maps = process_open(pid, "maps");
    if (maps == NULL)
        return errno == EACCES || errno == EPERM ? SEEN_FORBIDDEN : SEEN_NOTHING;
    enum sighting sighting = SEEN_NOTHING;
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, maps) > 0;) {
        char *at = strchr(line, '/');
        if (at != NULL && text_starts_with(at, "/memfd:" MARKER_PREFIX)) {
            remote->socket = strtoull(at + strlen("/memfd:" MARKER_PREFIX), &at, 16);
            remote->key = strtoull(at + (*at == ':'), &at, 16);
            remote->is_root = text_starts_with(at, ":1");
            sighting = SEEN_HOST;
        } else if (at != NULL && strstr(at, LEDGER_EXTENSION "\n") != NULL) {
            remote->has_file = true;
        } else if (at != NULL && sighting == SEEN_NOTHING &&
                   strstr(at, "/libheapledger.so") != NULL) {
            sighting = SEEN_LIBRARY;
        }
    }
    free(line);
    fclose(maps);
    return sighting;
}

remote_list finder_all(void)
{
    remote_list remotes = {0};
    pid_list pids = process_all();
    struct remote remote;
    for (size_t i = 0; i < pids.count; i++)
        if (look_at(pids.at[i], &remote) == SEEN_HOST)
            *VECTOR_ADD(&remotes) = remote;
    free(pids.at);
    return remotes;
}

static bool descends_from(pid_t pid, pid_t ancestor)
{
    struct process process;
    for (int steps = 0; pid != ancestor && steps < MOST_ANCESTORS && process_read(pid, &process);
         steps++)
        pid = process.parent;
    return pid == ancestor;
}

/* A tree's root also stands for the members that have left it as orphans. */
static void add_tree(const struct remote *top, remote_list *remotes)
{
    pid_list pids = process_all();
    for (size_t i = 0; i < pids.count; i++) {
        struct remote remote;
        bool descends = descends_from(pids.at[i], top->pid);
        if ((descends || top->is_root) && pids.at[i] != (pid_t)OS_CALL(getpid) &&
            look_at(pids.at[i], &remote) == SEEN_HOST && (descends || remote.socket == top->socket))
            *VECTOR_ADD(remotes) = remote;
    }
    free(pids.at);
}

static char *explain_absence(const struct process *process, enum sighting sighting,
                             const remote_list *below)
{
    if (sighting == SEEN_FORBIDDEN)
        return memory_format("cannot look into process %d: only its owner and root may, and mostly "
                             "root alone once it has changed its user",
                             process->pid);
    if (process->state == 'Z')
        return memory_format("process %d has ended", process->pid);
    if (below->count > 0)
        return memory_format(
            "process %d (%s) is not profiled, but its descendant %d is; see heapledger list",
            process->pid, process->name, below->at[0].pid);
    if (sighting == SEEN_LIBRARY)
        return memory_format(
            "process %d (%s) has loaded heapledger but is not profiled: HEAPLEDGER_ONLY or "
            "HEAPLEDGER_CHILDREN leaves it out, or it gave a warning as it started",
            process->pid, process->name);
    return memory_format("process %d (%s) is not profiled; start it with `heapledger run -- "
                         "PROGRAM`, or with LD_PRELOAD set to libheapledger.so",
                         process->pid, process->name);
}

char *finder_find(pid_t pid, bool whole_tree, remote_list *found)
{
    for (;; os_sleep(RETRY)) {
        found->count = 0;
        struct process process;
        if (!process_read(pid, &process))
            return memory_format("there is no process %d", pid);
        struct remote remote;
        enum sighting sighting = look_at(pid, &remote);
        if (sighting == SEEN_HOST && !whole_tree)
            *VECTOR_ADD(found) = remote;
        else if (sighting != SEEN_FORBIDDEN)
            add_tree(&remote, found);
        bool is_runner = strcmp(process.name, "heapledger") == 0;
        for (size_t i = 0; is_runner && i < found->count; i++)
            if (found->at[i].is_root && found->at[i].pid != pid)
                return finder_find(found->at[i].pid, whole_tree, found);
        if (found->count > 0 && (sighting == SEEN_HOST || whole_tree))
            return NULL;
        if (process.age > YOUTH || process.state == 'Z') {
            char *fault = explain_absence(&process, sighting, found);
            found->count = 0;
            return fault;
        }
    }
}

size_t finder_count_descendants(pid_t pid)
{
    remote_list tree = {0};
    add_tree(&(struct remote){.pid = pid}, &tree);
    size_t count = 0;
    for (size_t i = 0; i < tree.count; i++)
        count += tree.at[i].pid != pid;
    free(tree.at);
    return count;
}

char *finder_excuse(const remote_list *remotes, size_t index, char *fault)
{
    for (size_t i = 0; remotes->at[index].has_ended && i < remotes->count; i++) {
        if (!remotes->at[i].has_ended) {
            free(fault);
            return NULL;
        }
    }
    return fault;
}

bool finder_has_gone(const struct remote *remote)
{
    struct remote now;
    enum sighting sighting = look_at(remote->pid, &now);
    return sighting != SEEN_FORBIDDEN && (sighting != SEEN_HOST || now.key != remote->key);
}
