#include "command/source/run_profiles.h"

#include "command/profile/facts.h"
#include "command/profile/folder.h"
#include "command/profile/pprof_read.h"
#include "command/util/terminal.h"
#include "common/base/os.h"

#include <errno.h>
#include <fnmatch.h>
#include <sys/wait.h>
#include <unistd.h>

#define DUMP_NAME_GLOB "+([a-z]).*.+([-0-9]).@(final|+([0-9])).pb.gz"
#define MAX_WAIT (120 * SECOND)

static path_list new_files(const struct run_profiles *run)
{
    path_list paths = {0};
    folder_list(run->folder, &paths);
    size_t count = 0;
    for (size_t i = 0; i < paths.count; i++) {
        /* A copy under another name, as from `dump -o`, would pass for a process of its own. */
        if (interner_has(&run->earlier, paths.at[i]) ||
            fnmatch(DUMP_NAME_GLOB, text_base_name(paths.at[i]), FNM_EXTMATCH) != 0)
            free(paths.at[i]);
        else
            paths.at[count++] = paths.at[i];
    }
    paths.count = count;
    return paths;
}

void run_profiles_begin(struct run_profiles *run, const struct tree *tree, const char *folder)
{
    *run = (struct run_profiles){.tree = tree, .folder = folder};
    path_list paths = new_files(run);
    for (size_t i = 0; i < paths.count; i++)
        interner_string(&run->earlier, paths.at[i]);
    folder_free(&paths);
}

/* Tries to bind the dumper's socket name, which unlike connecting does not disturb it. */
static bool dumper_lives(const struct tree *tree)
{
    struct tree_address address = tree_address(tree->socket);
    int probe = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    bool taken =
        bind(probe, (struct sockaddr *)&address.name, address.size) != 0 && errno == EADDRINUSE;
    close(probe);
    return taken;
}

bool run_profiles_has_final(const struct run_profiles *run, pid_t pid)
{
    AUTO_FREE char *glob = memory_format("*.%d?(-*).final.pb.gz", pid);
    path_list paths = new_files(run);
    bool found = false;
    for (size_t i = 0; i < paths.count; i++)
        found |= fnmatch(glob, paths.at[i], FNM_EXTMATCH) == 0;
    folder_free(&paths);
    return found;
}

/* A process waits at exit for its own profile, but one that is killed cannot. So after a kill this
 * goes on past the timeout, until that profile is there. */
bool run_profiles_wait(const struct run_profiles *run, pid_t pid, int wait_status, uint64_t timeout)
{
    for (uint64_t start = os_now(CLOCK_MONOTONIC); dumper_lives(run->tree);) {
        uint64_t waited = os_now(CLOCK_MONOTONIC) - start;
        if (waited > MAX_WAIT ||
            (waited > timeout && (WIFEXITED(wait_status) || run_profiles_has_final(run, pid))))
            return false;
        os_sleep(MAX(MILLISECOND, waited / 20));
    }
    return true;
}

bool run_profiles_read(struct run_profiles *run, run_profiles_callback *callback, void *argument)
{
    path_list paths = new_files(run);
    run->other_events = folder_keep_event(&paths, 0, EVENTS_HEAP);
    folder_keep_latest(&paths);
    run->has_other_runs = run->earlier.items.count > 0;
    bool all_read = true;
    for (size_t i = 0; i < paths.count; i++) {
        terminal_progress("Reading profiles", i, paths.count);
        struct profile profile;
        const char *error = pprof_read(paths.at[i], &profile);
        const char *tree = error == NULL ? facts_text(&profile, FACT_TREE) : NULL;
        if (error != NULL)
            all_read = !terminal_complain("cannot read %s: %s", paths.at[i], error);
        if (tree != NULL && strtoull(tree, NULL, 16) == tree_id(run->tree->secret))
            callback(argument, paths.at[i], &profile);
        else
            run->has_other_runs = true;
        profile_free(&profile);
    }
    terminal_end_progress();
    folder_free(&paths);
    interner_free(&run->earlier);
    return all_read;
}
