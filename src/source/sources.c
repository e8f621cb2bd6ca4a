#include "source/sources.h"

#include "base/os.h"
#include "base/text.h"
#include "profile/merge.h"
#include "profile/pprof_read.h"
#include "report/report.h"
#include "util/terminal.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <string.h>

static bool looks_like_profile(const char *name)
{
    static const char *const globs[] = {"*.pb.gz", "*.pb", "*.pprof", "*.prof"};
    for (size_t i = 0; i < COUNT_OF(globs); i++)
        if (fnmatch(globs[i], name, FNM_PERIOD) == 0)
            return true;
    return false;
}

int sources_list(const char *folder, path_list *paths)
{
    DIR *listing = opendir(folder);
    if (listing == NULL)
        return -errno;
    const char *slash = *text_base_name(folder) == '\0' ? "" : "/";
    for (const struct dirent *entry; (entry = readdir(listing)) != NULL;)
        if (looks_like_profile(entry->d_name) && entry->d_type != DT_DIR)
            *VECTOR_ADD(paths) = memory_format("%s%s%s", folder, slash, entry->d_name);
    closedir(listing);
    return 0;
}

/* The length of the part that the files of a series share; 0 for a name that is not ours. */
static size_t series_length(const char *path)
{
    const char *name = text_base_name(path);
    if (fnmatch("heap.*.+([0-9-]).@(final|[0-9][0-9][0-9]+([0-9])).pb.gz", name, FNM_EXTMATCH) != 0)
        return 0;
    return (size_t)((const char *)memrchr(path, '.', strlen(path) - strlen(".pb.gz")) - path) + 1;
}

/* By series, and within one from the first to the final. */
static int in_order(const void *a, const void *b)
{
    const char *first = *(char *const *)a;
    const char *second = *(char *const *)b;
    size_t shared = series_length(first);
    if (shared == 0 || shared != series_length(second) || strncmp(first, second, shared) != 0)
        return strcmp(first, second);
    int order = COMPARE(first[shared] == 'f', second[shared] == 'f');
    return order != 0
               ? order
               : COMPARE(strtoull(first + shared, NULL, 10), strtoull(second + shared, NULL, 10));
}

void sources_keep_latest(path_list *paths)
{
    if (paths->count > 1)
        qsort(paths->at, paths->count, sizeof(char *), in_order);
    size_t count = 0;
    for (size_t i = 0; i < paths->count; i++) {
        size_t shared = series_length(paths->at[i]);
        if (shared != 0 && i + 1 < paths->count && series_length(paths->at[i + 1]) == shared &&
            strncmp(paths->at[i], paths->at[i + 1], shared) == 0)
            free(paths->at[i]);
        else
            paths->at[count++] = paths->at[i];
    }
    paths->count = count;
}

void sources_free(path_list *paths)
{
    for (size_t i = 0; i < paths->count; i++)
        free(paths->at[i]);
    free(paths->at);
    *paths = (path_list){0};
}

static char *add_source(const char *source, path_list *paths)
{
    size_t before = paths->count;
    int error = sources_list(source, paths);
    if (error == -ENOTDIR)
        *VECTOR_ADD(paths) = memory_copy_string(source);
    if (paths->count > before)
        return NULL;
    return memory_format("cannot read %s: %s", source,
                         error < 0 ? os_error_text(error) : "the folder has no profiles (*.pb.gz)");
}

void sources_copy_notices(struct profile *into, const struct profile *from, const char *prefix)
{
    for (size_t i = 0; i < from->comments.count; i++) {
        const char *comment = profile_string(from, from->comments.at[i]);
        if (!report_is_notice(comment) || profile_comment_value(comment, "inherited") != NULL)
            continue;
        profile_comment(into, "%s%s", profile_comment_value(comment, "sample") ? "" : prefix,
                        comment);
        for (size_t j = 0; j + 1 < into->comments.count; j++)
            into->comments.count -=
                into->comments.at[j] == into->comments.at[into->comments.count - 1];
    }
}

static bool is_derived(const struct profile *profile)
{
    return profile_find_comment(profile, "processes") || profile_find_comment(profile, "filter") ||
           profile_find_comment(profile, "old");
}

/* A report that was saved beside its sources would count them again. */
static void drop_derived(struct profile *profiles, path_list *paths)
{
    bool any_original = false;
    for (size_t i = 0; i < paths->count; i++)
        any_original |= !is_derived(&profiles[i]);
    size_t count = 0;
    for (size_t i = 0; i < paths->count; i++) {
        if (any_original && is_derived(&profiles[i])) {
            terminal_complain("leaving out %s, which was made from other profiles", paths->at[i]);
            profile_free(&profiles[i]);
            free(paths->at[i]);
        } else {
            profiles[count] = profiles[i];
            paths->at[count++] = paths->at[i];
        }
    }
    paths->count = count;
}

/* Files that were renamed or copied still show which process they are of. */
static bool is_superseded(const struct profile *profiles, size_t count, size_t index)
{
    const struct profile *profile = &profiles[index];
    const char *pid = profile_find_comment(profile, "pid");
    for (size_t i = 0; pid != NULL && i < count; i++) {
        if (profile_start(&profiles[i]) != profile_start(profile))
            continue;
        const char *other = profile_find_comment(&profiles[i], "pid");
        if (other != NULL && strcmp(pid, other) == 0 &&
            (profiles[i].time > profile->time || (profiles[i].time == profile->time && i > index)))
            return true;
    }
    return false;
}

static char *merge_process(struct profile *merged, const struct profile *profile, const char *path)
{
    const char *name = text_base_name(path);
    size_t shared = series_length(name);
    char *process =
        shared != 0 ? memory_format("%.*s", (int)(shared - sizeof "heap."), name + strlen("heap."))
                    : memory_copy_string(name);
    bool compatible =
        merge_profile(merged, profile, (struct merge_options){.key = "process", .value = process});
    /* That one small command allocated nothing says nothing of the whole. */
    const char *warning = profile_find_comment(profile, "warning");
    if (warning == NULL || !text_starts_with(warning, "no allocation"))
        sources_copy_notices(merged, profile, "");

    free(process);
    return compatible
               ? NULL
               : memory_format("cannot merge %s: it shares no sample type with the other profiles",
                               path);
}

static char *combine(struct profile *profiles, const path_list *paths, struct profile *merged)
{
    VECTOR(size_t) latest = {0};
    for (size_t i = 0; i < paths->count; i++)
        if (!is_superseded(profiles, paths->count, i))
            *VECTOR_ADD(&latest) = i;
    char *fault = NULL;
    if (latest.count == 1) {
        profile_free(merged);
        *merged = profiles[latest.at[0]];
        profiles[latest.at[0]] = (struct profile){0};
    } else {
        for (size_t i = 0; fault == NULL && i < latest.count; i++)
            fault = merge_process(merged, &profiles[latest.at[i]], paths->at[latest.at[i]]);
        profile_comment(merged, "processes: %zu, merged%s", latest.count,
                        profile_find_type(merged, "peak_space") >= 0
                            ? "; their peaks are added, which gives an upper bound"
                            : "");
    }
    free(latest.at);
    return fault;
}

char *sources_read(char *const *sources, size_t count, struct profile *profile)
{
    profile_init(profile);
    path_list paths = {0};
    char *fault = NULL;
    for (size_t i = 0; fault == NULL && i < count; i++)
        fault = add_source(sources[i], &paths);
    sources_keep_latest(&paths);
    struct profile *profiles = NEW(struct profile, paths.count);
    for (size_t i = 0; fault == NULL && i < paths.count; i++) {
        terminal_progress("Reading profiles", i, paths.count);
        const char *cause = pprof_read(paths.at[i], &profiles[i]);
        if (cause != NULL)
            fault = memory_format("cannot read %s: %s", paths.at[i], cause);
    }
    if (fault == NULL) {
        drop_derived(profiles, &paths);
        fault = combine(profiles, &paths, profile);
    }
    terminal_end_progress();
    for (size_t i = 0; i < paths.count; i++)
        profile_free(&profiles[i]);
    free(profiles);
    sources_free(&paths);
    return fault;
}

bool sources_load(char *const *sources, size_t count, struct profile *profile)
{
    return terminal_fail(sources_read(sources, count, profile)) == 0;
}
