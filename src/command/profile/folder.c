#include "command/profile/folder.h"

#include "common/base/options.h"
#include "common/base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <string.h>

int folder_list(const char *folder, path_list *paths)
{
    DIR *listing = opendir(folder);
    if (listing == NULL)
        return -errno;
    const char *slash = *text_base_name(folder) == '\0' ? "" : "/";
    for (const struct dirent *entry; (entry = readdir(listing)) != NULL;)
        if (entry->d_type != DT_DIR &&
            fnmatch("*.@(pb.gz|pb|pprof|prof)", entry->d_name, FNM_PERIOD | FNM_EXTMATCH) == 0)
            *VECTOR_ADD(paths) = memory_format("%s%s%s", folder, slash, entry->d_name);
    closedir(listing);
    return 0;
}

static bool has_form(const char *name, const char *pattern)
{
    return fnmatch(pattern, name, FNM_EXTMATCH) == 0;
}

/* The length of the part that the files of a series share; 0 for a name that is not ours. */
static size_t series_length(const char *path)
{
    const char *name = text_base_name(path);
    if (!has_form(name, "@(heap|cpu|wall|lock).*.+([0-9-]).@(final|[0-9][0-9][0-9]+([0-9])).pb.gz"))
        return 0;
    return (size_t)((const char *)memrchr(path, '.', strlen(path) - strlen(".pb.gz")) - path) + 1;
}

/* The same, also for jemalloc's PREFIX.PID.NUMBER.KIND.heap and gperftools' PREFIX.NUMBER.heap,
 * which may have been gzipped. */
static size_t any_series_length(const char *path)
{
    const char *name = text_base_name(path);
    int dots = has_form(name, "*.+([0-9]).+([0-9]).@(f|[imu]+([0-9])).heap?(.gz)") ? 3
               : has_form(name, "*.[0-9][0-9][0-9]+([0-9]).heap?(.gz)")            ? 2
                                                                                   : 0;
    if (dots == 0)
        return series_length(path);
    dots += has_form(name, "*.gz");
    size_t length = strlen(path);
    while (dots > 0)
        dots -= path[--length] == '.';
    return length + 1;
}

/* By series, and within one from the first to the final. */
static int in_order(const void *a, const void *b)
{
    const char *first = *(char *const *)a;
    const char *second = *(char *const *)b;
    size_t shared = any_series_length(first);
    if (shared == 0 || shared != any_series_length(second) || strncmp(first, second, shared) != 0)
        return strcmp(first, second);
    int order = COMPARE(first[shared] == 'f', second[shared] == 'f');
    return order != 0
               ? order
               : COMPARE(strtoull(first + shared, NULL, 10), strtoull(second + shared, NULL, 10));
}

void folder_keep_latest(path_list *paths)
{
    VECTOR_SORT(paths, in_order);
    size_t count = 0;
    for (size_t i = 0; i < paths->count; i++) {
        size_t shared = any_series_length(paths->at[i]);
        if (shared != 0 && i + 1 < paths->count && any_series_length(paths->at[i + 1]) == shared &&
            strncmp(paths->at[i], paths->at[i + 1], shared) == 0)
            free(paths->at[i]);
        else
            paths->at[count++] = paths->at[i];
    }
    paths->count = count;
}

void folder_free(path_list *paths)
{
    for (size_t i = 0; i < paths->count; i++)
        free(paths->at[i]);
    free(paths->at);
    *paths = (path_list){0};
}

char *folder_process_of(const char *path)
{
    const char *name = text_base_name(path);
    size_t shared = series_length(name);
    if (shared == 0)
        return memory_copy_string(name);
    const char *start = strchr(name, '.') + 1;
    return memory_format("%.*s", (int)(name + shared - 1 - start), start);
}

static unsigned event_of(const char *path)
{
    const char *name = text_base_name(path);
    for (unsigned i = 0; series_length(name) != 0 && i < EVENT_COUNT; i++)
        if (text_starts_with(name, EVENT_NAMES[i]))
            return 1U << i;
    return 0;
}

unsigned folder_keep_event(path_list *paths, size_t first, unsigned wanted)
{
    unsigned available = 0;
    for (size_t i = first; i < paths->count; i++)
        available |= event_of(paths->at[i]);
    unsigned others = available & ~options_choose_event(available, wanted);
    size_t count = first;
    for (size_t i = first; i < paths->count; i++) {
        if (event_of(paths->at[i]) & others)
            free(paths->at[i]);
        else
            paths->at[count++] = paths->at[i];
    }
    paths->count = count;
    return others;
}
