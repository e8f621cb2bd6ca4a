#include "command/cli/commands.h"
#include "command/cli/view.h"
#include "command/profile/merge.h"
#include "command/source/sources.h"
#include "command/util/terminal.h"

#include <getopt.h>

static const char USAGE[] =
    "Usage: heapledger diff [OPTIONS] OLD NEW\n"
    "\n"
    "Shows what grew and what shrank. OLD and NEW are pprof files, folders of them, or ids of\n"
    "running processes. Stacks are matched by name, so they may come from different builds.\n";

static const char EXAMPLES[] =
    "  heapledger diff heap.server.4242.0001.pb.gz heap.server.4242.0002.pb.gz\n"
    "  heapledger diff -o change.html before/ after/\n";

/* Whether every module that has lines is there in `other` too, as the same build. */
static bool has_builds_of(const struct profile *other, const struct profile *profile)
{
    struct interner ids = {0};
    for (size_t i = 0; i < other->mappings.count; i++)
        interner_string(&ids, profile_string(other, other->mappings.at[i].build_id));
    bool all = profile->mappings.count > 0;
    for (size_t i = 0; i < profile->mappings.count; i++) {
        const struct mapping *mapping = &profile->mappings.at[i];
        const char *id = profile_string(profile, mapping->build_id);
        if (i == 0 || mapping->has_lines)
            all &= id[0] != '\0' && interner_has(&ids, id);
    }
    interner_free(&ids);
    return all;
}

static int show_difference(struct view *view, char **sources, const struct profile *old,
                           const struct profile *new)
{
    struct profile change;
    profile_init(&change);
    int status;
    if (merge_profile(&change, new, (struct merge_options){0}) &&
        merge_profile(&change, old, (struct merge_options){MERGE_BASE_LABEL, "true", true})) {
        profile_drop_history(&change);
        profile_comment(&change, "old: %s", sources[0]);
        parts_copy_notices(&change, old, "old ");
        profile_comment(&change, "new: %s", sources[1]);
        parts_copy_notices(&change, new, "new ");
        view->is_diff = true;
        view->ignores_lines = !has_builds_of(new, old) || !has_builds_of(old, new);
        status = view_show(view, &change);
    } else {
        status = terminal_complain("cannot compare %s with %s: they share no sample type",
                                   sources[0], sources[1]);
    }
    profile_free(&change);
    return status;
}

int command_diff(int argc, char **argv)
{
    struct view view = {0};
    struct profile old = {0};
    struct profile new = {0};
    int status = view_parse(&view, argc, argv, USAGE, EXAMPLES);
    if (status == VIEW_GO_ON && argc - optind != 2)
        status =
            terminal_complain("diff needs an old and a new profile; see heapledger diff --help");
    if (status == VIEW_GO_ON)
        status =
            sources_load((struct sources){argv + optind, 1, view_events(&view)}, &old) &&
                    sources_load((struct sources){argv + optind + 1, 1, view_events(&view)}, &new)
                ? show_difference(&view, argv + optind, &old, &new)
                : STATUS_BAD_INPUT;
    profile_free(&old);
    profile_free(&new);
    view_free(&view);
    return status;
}
