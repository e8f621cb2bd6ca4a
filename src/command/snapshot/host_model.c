#include "command/snapshot/host_model.h"

#include "command/analyze/roots.h"
#include "command/snapshot/comments.h"
#include "command/snapshot/snapshot.h"

void host_model_init(struct host_model *model, struct reader *reader, pid_t pid, bool alive)
{
    *model = (struct host_model){.reader = reader, .pid = pid};
    host_code_init(&model->code, reader, reader, alive ? pid : 0);
    history_init(&model->history, &model->code);
    if (alive)
        time_totals_start(&model->times, reader, pid);
}

void host_model_free(struct host_model *model)
{
    history_free(&model->history);
    time_totals_stop(&model->times);
    resident_free(&model->resident);
    host_code_free(&model->code);
}

static char *run_scan(struct host_model *model, struct scan *scan, struct profile *profile,
                      struct scan_result *result)
{
    struct scan_module *modules = NEW(struct scan_module, model->code.modules.count);
    for (size_t i = 0; i < model->code.modules.count; i++) {
        const struct host_module *module = &model->code.modules.at[i];
        modules[i] = (struct scan_module){&module->record, module->path, module->symbols};
    }
    char *refusal =
        scan_run(scan, model->reader, modules, model->code.modules.count, profile, result);
    free(modules);
    return refusal;
}

/* Returns 0 or a negative error. */
static int take(struct host_model *model, struct occasion occasion, struct profile *profile,
                char **refusal)
{
    if (occasion.scan != SCAN_NOT)
        *refusal = comments_hidden_heap(&model->code);
    struct scan *scan =
        occasion.scan != SCAN_NOT && *refusal == NULL
            ? scan_begin(model->reader, model->pid, occasion.scan == SCAN_AT_EXIT, refusal)
            : NULL;
    struct scan_result result = {0};
    int error = reader_begin_snapshot(model->reader);
    struct pool_overlap overlap = {0};
    if (error == 0)
        pool_overlap_find(&overlap, model->reader);
    host_code_open_modules(&model->code);
    history_follow_round(&model->history);
    if (scan != NULL && error == 0)
        *refusal = run_scan(model, scan, profile, &result);
    if (scan != NULL)
        scan_end(scan);
    if (error == 0 && (*refusal == NULL || occasion.scan != SCAN_NOW)) {
        uint64_t *pinned = resident_measure(&model->resident, model->reader,
                                            occasion.alive ? model->pid : 0, profile);
        snapshot_take(model,
                      (struct snapshot_notes){scan != NULL && *refusal == NULL ? &result : NULL,
                                              pinned, &overlap},
                      profile);
        free(pinned);
    }
    reader_end_snapshot(model->reader);
    scan_free_result(&result);
    pool_overlap_free(&overlap);
    return error;
}

void host_model_apply_roots(const struct host_model *model, struct profile *profile)
{
    char roots[LEDGER_LONGEST_TEXT + 1];
    if (*reader_text(model->reader, model->reader->view.header->roots, roots) != '\0')
        roots_apply(profile, roots);
}

void host_model_begin_profile(const struct host_model *model, uint64_t time,
                              struct profile *profile)
{
    profile_init(profile);
    time = time != 0 ? time : os_now(CLOCK_REALTIME);
    uint64_t started = LOAD(&model->reader->view.header->round_started);
    profile->time = (int64_t)time;
    profile->duration = (int64_t)(time - MIN(time, started));
}

char *host_model_profile(struct host_model *model, struct occasion occasion,
                         struct profile *profile)
{
    host_model_begin_profile(model, occasion.time, profile);
    char *refusal = NULL;
    int error = take(model, occasion, profile, &refusal);
    char *fault = NULL;
    if (error < 0) {
        fault = memory_format("cannot make a profile: %s", os_error_text(error));
    } else if (refusal != NULL && occasion.scan == SCAN_NOW) {
        fault = memory_format("cannot scan it: %s", refusal);
    } else {
        history_add_to(&model->history, profile);
        comments_add(profile, model, occasion);
        host_model_apply_roots(model, profile);
        if (refusal != NULL)
            profile_comment(profile, "scan: refused: %s", refusal);
        else if (occasion.scan != SCAN_NOT)
            profile_comment(profile, "#scan: done");
    }
    free(refusal);
    return fault;
}
