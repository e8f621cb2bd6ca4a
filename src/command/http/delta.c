/* Both moments go into one profile, side by side: the later in the first four columns. */
#include "command/http/delta.h"

#include "command/http/compact.h"
#include "command/source/parts.h"
#include "common/base/text.h"

#include <string.h>

struct process {
    bool was_there;
    bool is_there;
    bool restarted;
};

static bool is_merged(const struct profile *profile)
{
    return profile_find_comment(profile, "processes") != NULL;
}

static text_id process_of(const struct profile *profile, uint32_t labels)
{
    const struct label *label = profile_find_label(profile, labels, "process");
    return label != NULL ? label->text : 0;
}

/* The label, NAME.PID or NAME.PID-2, under which a lone process appears among several. NULL unless
 * there is just one such. */
static const char *label_among(const struct profile *lone, const struct profile *merged)
{
    const char *pid = profile_find_comment(lone, "pid");
    const char *found = NULL;
    for (uint32_t i = 0; pid != NULL && i < merged->label_sets.items.count; i++) {
        const char *label = profile_string(merged, process_of(merged, i));
        const char *dot = strrchr(label, '.');
        const char *number = dot != NULL ? dot + 1 : label;
        if (!text_starts_with(number, pid) || strcspn(number, "-") != strlen(pid))
            continue;
        if (found != NULL && found != label)
            return NULL;
        found = label;
    }
    return found;
}

static char *add_moment(struct compactor *compactor, const struct profile *moment,
                        const struct profile *other, size_t first_column)
{
    struct compact_options options = {.first_column = first_column, .only_lasting = true};
    if (!is_merged(moment) && is_merged(other) && moment->samples.count > 0 &&
        (options.process = label_among(moment, other)) == NULL)
        return memory_copy_string("the source's processes changed meanwhile, so the two moments "
                                  "cannot be compared; ask again");
    return compact_add(compactor, moment, options);
}

static bool has_other_start(const struct profile *before, const struct profile *now)
{
    return profile_find_comment(before, "pid") != NULL &&
           profile_find_comment(now, "pid") != NULL && profile_start(before) != profile_start(now);
}

/* Counters only grow, so one that fell shows that all of its process's started again. */
static void survey(const struct profile *both, const text_id *owners, struct process *processes)
{
    for (size_t i = 0; i < both->samples.count; i++) {
        const int64_t *now = profile_values(both, i);
        const int64_t *before = now + GO_TYPES;
        struct process *process = &processes[owners[both->samples.at[i].labels]];
        process->was_there |= before[GO_ALLOC_OBJECTS] != 0;
        process->is_there |= now[GO_ALLOC_OBJECTS] != 0;
        process->restarted |= now[GO_ALLOC_SPACE] < before[GO_ALLOC_SPACE];
    }
}

static void subtract(int64_t *now, bool restarted)
{
    const int64_t *before = now + GO_TYPES;
    for (size_t type = restarted ? GO_INUSE_OBJECTS : 0; type < GO_TYPES; type++)
        now[type] = (int64_t)((uint64_t)now[type] - (uint64_t)before[type]);
    /* An estimated count is rounded at random. */
    now[GO_ALLOC_OBJECTS] = MAX(now[GO_ALLOC_OBJECTS], 0);
}

static void warn(struct profile *both, const struct process *processes, size_t count)
{
    size_t restarted = processes[0].restarted;
    size_t vanished = 0;
    size_t appeared = 0;
    for (size_t i = 1; i < count; i++) {
        restarted += processes[i].restarted && processes[i].is_there;
        vanished += processes[i].was_there && !processes[i].is_there;
        appeared += !processes[i].was_there && processes[i].is_there;
    }
    if (restarted > 0)
        profile_comment(both,
                        "warning: counters started again meanwhile (processes: %zu); "
                        "what was allocated before that is missing",
                        restarted);
    if (vanished > 0)
        profile_comment(both,
                        "warning: processes vanished meanwhile (%zu); their memory counts "
                        "as freed, and their last allocations are missing",
                        vanished);
    if (appeared > 0)
        profile_comment(both,
                        "warning: processes appeared meanwhile (%zu); they count from "
                        "their start",
                        appeared);
}

static void take_difference(struct profile *both, bool restarted)
{
    text_id *owners = NEW(text_id, both->label_sets.items.count);
    for (uint32_t i = 0; i < both->label_sets.items.count; i++)
        owners[i] = process_of(both, i);
    size_t count = both->strings.items.count;
    struct process *processes = NEW(struct process, count);
    processes[0].restarted = restarted;
    survey(both, owners, processes);
    for (size_t i = 0; i < both->samples.count; i++)
        subtract(profile_values(both, i), processes[owners[both->samples.at[i].labels]].restarted);
    warn(both, processes, count);
    free(processes);
    free(owners);
}

char *delta_between(struct profile *into, const struct profile *before, const struct profile *now)
{
    struct profile both;
    profile_init(&both);
    compact_add_types(&both);
    compact_add_types(&both);
    struct compactor compactor = {.into = &both};
    char *fault = add_moment(&compactor, before, now, GO_TYPES);
    if (fault == NULL)
        fault = add_moment(&compactor, now, before, 0);
    compact_free(&compactor);
    if (fault == NULL && now->time <= before->time)
        fault = memory_copy_string("the source has no newer profile after that time; ask for more "
                                   "seconds, or serve a running process");
    if (fault == NULL) {
        const char *command = profile_find_comment(now, "command");
        if (command != NULL)
            profile_comment(&both, "command: %s", command);
        parts_copy_notices(&both, now, "");
        take_difference(&both, has_other_start(before, now));
        fault = compact_profile(into, &both);
        into->duration = (int64_t)((uint64_t)now->time - (uint64_t)before->time);
    }
    profile_free(&both);
    return fault;
}
