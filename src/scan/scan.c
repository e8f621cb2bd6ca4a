#include "scan/scan.h"

struct scan *scan_begin(const struct reader *reader, pid_t pid, bool at_exit, char **refusal)
{
    (void)reader, (void)pid, (void)at_exit;
    *refusal = memory_copy_string("not built yet");
    return NULL;
}

char *scan_run(struct scan *scan, struct reader *reader, const struct scan_module *modules,
               size_t module_count, struct profile *profile, struct scan_result *result)
{
    (void)scan, (void)reader, (void)modules, (void)module_count, (void)profile, (void)result;
    return NULL;
}

void scan_end(struct scan *scan)
{
    (void)scan;
}

void scan_free_result(struct scan_result *result)
{
    for (size_t i = 0; i < result->marks.count; i++)
        free(result->marks.at[i].holder);
    free(result->marks.at);
    free(result->mark_of_cell);
}
