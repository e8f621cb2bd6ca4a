#include "cli/outcome.h"

#include "base/os.h"
#include "base/text.h"
#include "profile/pprof_read.h"
#include "report/text.h"
#include "util/terminal.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATIENCE (SECOND / 2)
#define PATIENCE_AFTER_KILL (120 * SECOND)

enum { SITES_AT_PEAK = 6, SITES_AT_END = 3 };

/* The tree's processes, and the one with the highest peak. */
struct findings {
    struct profile largest;
    const char *path;
    int64_t peak;
    size_t count;
    int64_t allocations;
    bool has_strangers; /* the folder has other profiles too */
};

static path_list new_files(const struct outcome *outcome)
{
    path_list paths = {0};
    folder_list(outcome->folder, &paths);
    size_t count = 0;
    for (size_t i = 0; i < paths.count; i++) {
        if (interner_has(&outcome->earlier, paths.at[i]))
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

static bool has_final_profile(const struct outcome *outcome, pid_t pid)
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

/* A process that was killed could not wait for its own profile. Returns false if some run on. */
static bool await_dumper(const struct outcome *outcome, const struct child *child)
{
    for (uint64_t start = os_now(CLOCK_MONOTONIC); dumper_lives(outcome->tree);) {
        uint64_t waited = os_now(CLOCK_MONOTONIC) - start;
        if (waited > PATIENCE_AFTER_KILL ||
            (waited > PATIENCE &&
             (WIFEXITED(child->status) || has_final_profile(outcome, child->pid))))
            return false;
        os_sleep(MAX(MILLISECOND, waited / 20));
    }
    return true;
}

static void examine(struct findings *findings, const char *path, uint64_t tree)
{
    struct profile profile;
    const char *fault = pprof_read(path, &profile);
    const char *its_tree = fault == NULL ? profile_find_comment(&profile, "tree") : NULL;
    if (its_tree == NULL || strtoull(its_tree, NULL, 16) != tree) {
        if (fault != NULL)
            terminal_complain("cannot read %s: %s", path, fault);
        findings->has_strangers = true;
    } else {
        int64_t peak = profile_total(&profile, profile_find_type(&profile, "peak_space"));
        findings->allocations +=
            profile_total(&profile, profile_find_type(&profile, "alloc_objects"));
        if (findings->count++ == 0 || peak > findings->peak) {
            struct profile smaller = findings->largest;
            findings->largest = profile;
            findings->path = path;
            findings->peak = peak;
            profile = smaller;
        }
    }
    profile_free(&profile);
}

static void print_part(struct profile *profile, const char *type, const char *heading, size_t top,
                       bool with_summary)
{
    struct report report;
    report_init(&report, profile, MAX(profile_find_type(profile, type), 0),
                &(struct blame_options){0});
    report.output = stderr;
    report.colour = terminal_has_colour(stderr);
    report.top = top;
    if (with_summary)
        text_summary(&report);
    if (profile_total(profile, report.gauge.type) != 0)
        text_sites(&report, heading);
    report_free(&report);
}

static void print_findings(const struct outcome *outcome, struct findings *findings)
{
    fputs("\nheapledger: ", stderr);
    if (findings->count > 1)
        fprintf(stderr, "%zu processes made %s%s allocations. This one had the highest peak:\n",
                findings->count, amount_is_estimated(&findings->largest) ? "about " : "",
                amount_figure(findings->allocations, "count").text);
    print_part(&findings->largest, "peak_space", "Top sites at the peak", SITES_AT_PEAK, true);
    print_part(&findings->largest, "inuse_space", "Top sites still live", SITES_AT_END, false);

    char *path = terminal_quote(findings->path + (text_starts_with(findings->path, "./") ? 2 : 0));
    fprintf(stderr, "\nProfile: %s\nNext:    heapledger report --type peak_space -o heap.html %s\n",
            path, path);
    free(path);
    if (findings->count > 1) {
        char *folder = terminal_quote(outcome->folder);
        fprintf(stderr, "All:     heapledger report --type peak_space --by process %s%s\n", folder,
                findings->has_strangers ? "  # includes earlier runs" : "");
        free(folder);
    }
}

void outcome_print(struct outcome *outcome, const struct child *child)
{
    bool complete = await_dumper(outcome, child);
    path_list paths = new_files(outcome);
    folder_keep_latest(&paths);
    struct findings findings = {.has_strangers = outcome->earlier.items.count > 0};
    for (size_t i = 0; i < paths.count; i++) {
        terminal_progress("Reading profiles", i, paths.count);
        examine(&findings, paths.at[i], tree_id(outcome->tree->secret));
    }
    terminal_end_progress();
    if (findings.count > 0)
        print_findings(outcome, &findings);
    else if (complete)
        terminal_complain("no profile was written");
    if (!complete)
        terminal_complain("some of its processes are still running; their profiles will be in %s",
                          outcome->tree->folder);
    profile_free(&findings.largest);
    folder_free(&paths);
    interner_free(&outcome->earlier);
}
