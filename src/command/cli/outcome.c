#include "command/cli/outcome.h"

#include "command/profile/pprof_read.h"
#include "command/util/terminal.h"
#include "common/base/os.h"
#include "common/base/text.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define OWN_NAMES "+([a-z]).*.+([-0-9]).@(final|+([0-9])).pb.gz"
#define PATIENCE_AFTER_KILL (120 * SECOND)

static path_list new_files(const struct outcome *outcome)
{
    path_list paths = {0};
    folder_list(outcome->folder, &paths);
    size_t count = 0;
    for (size_t i = 0; i < paths.count; i++) {
        /* A copy under another name, as from `dump -o`, would pass for a process of its own. */
        if (interner_has(&outcome->earlier, paths.at[i]) ||
            fnmatch(OWN_NAMES, text_base_name(paths.at[i]), FNM_EXTMATCH) != 0)
            free(paths.at[i]);
        else
            paths.at[count++] = paths.at[i];
    }
    paths.count = count;
    return paths;
}

void outcome_begin(struct outcome *outcome, const struct tree *tree, const char *folder)
{
    *outcome = (struct outcome){.tree = tree, .folder = folder};
    path_list paths = new_files(outcome);
    for (size_t i = 0; i < paths.count; i++)
        interner_string(&outcome->earlier, paths.at[i]);
    folder_free(&paths);
}

static bool dumper_lives(const struct tree *tree)
{
    struct tree_address address = tree_address(tree->socket);
    int probe = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    bool taken =
        bind(probe, (struct sockaddr *)&address.name, address.size) != 0 && errno == EADDRINUSE;
    close(probe);
    return taken;
}

bool outcome_has_final_profile(const struct outcome *outcome, pid_t pid)
{
    char *glob = memory_format("*.%d?(-*).final.pb.gz", pid);
    path_list paths = new_files(outcome);
    bool found = false;
    for (size_t i = 0; i < paths.count; i++)
        found |= fnmatch(glob, paths.at[i], FNM_EXTMATCH) == 0;
    folder_free(&paths);
    free(glob);
    return found;
}

/* A process that was killed could not wait for its own profile. */
bool outcome_await(const struct outcome *outcome, const struct child *child, uint64_t patience)
{
    for (uint64_t start = os_now(CLOCK_MONOTONIC); dumper_lives(outcome->tree);) {
        uint64_t waited = os_now(CLOCK_MONOTONIC) - start;
        if (waited > PATIENCE_AFTER_KILL ||
            (waited > patience &&
             (WIFEXITED(child->status) || outcome_has_final_profile(outcome, child->pid))))
            return false;
        os_sleep(MAX(MILLISECOND, waited / 20));
    }
    return true;
}

bool outcome_visit(struct outcome *outcome, outcome_visitor *visit, void *argument)
{
    path_list paths = new_files(outcome);
    outcome->other_events = folder_keep_event(&paths, 0, EVENTS_HEAP);
    folder_keep_latest(&paths);
    outcome->has_strangers = outcome->earlier.items.count > 0;
    bool all_read = true;
    for (size_t i = 0; i < paths.count; i++) {
        terminal_progress("Reading profiles", i, paths.count);
        struct profile profile;
        const char *fault = pprof_read(paths.at[i], &profile);
        const char *tree = fault == NULL ? profile_find_comment(&profile, "tree") : NULL;
        if (fault != NULL)
            all_read = !terminal_complain("cannot read %s: %s", paths.at[i], fault);
        if (tree != NULL && strtoull(tree, NULL, 16) == tree_id(outcome->tree->secret))
            visit(argument, paths.at[i], &profile);
        else
            outcome->has_strangers = true;
        profile_free(&profile);
    }
    terminal_end_progress();
    folder_free(&paths);
    interner_free(&outcome->earlier);
    return all_read;
}
