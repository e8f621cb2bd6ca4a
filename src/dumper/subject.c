#include "dumper/subject.h"

#include "analyze/roots.h"
#include "dumper/comments.h"
#include "dumper/snapshot.h"

void subject_init(struct subject *subject, struct reader *reader, pid_t pid, bool alive)
{
    *subject = (struct subject){.reader = reader, .pid = pid};
    code_init(&subject->code, reader, reader, alive ? pid : 0);
    history_init(&subject->history, &subject->code);
    if (alive)
        times_start(&subject->times, reader, pid);
}

void subject_free(struct subject *subject)
{
    history_free(&subject->history);
    times_stop(&subject->times);
    resident_free(&subject->resident);
    code_free(&subject->code);
}

static char *run_scan(struct subject *subject, struct scan *scan, struct profile *profile,
                      struct scan_result *result)
{
    struct scan_module *modules = NEW(struct scan_module, subject->code.modules.count);
    for (size_t i = 0; i < subject->code.modules.count; i++) {
        const struct code_module *module = &subject->code.modules.at[i];
        modules[i] = (struct scan_module){&module->record, module->path, module->symbols};
    }
    char *refusal =
        scan_run(scan, subject->reader, modules, subject->code.modules.count, profile, result);
    free(modules);
    return refusal;
}

/* Returns 0 or a negative error. */
static int take(struct subject *subject, struct occasion occasion, struct profile *profile,
                char **refusal)
{
    if (occasion.scan != SCAN_NOT)
        *refusal = comments_hidden_heap(&subject->code);
    struct scan *scan =
        occasion.scan != SCAN_NOT && *refusal == NULL
            ? scan_begin(subject->reader, subject->pid, occasion.scan == SCAN_AT_EXIT, refusal)
            : NULL;
    struct scan_result result = {0};
    int error = reader_begin_snapshot(subject->reader);
    struct carving carving = {0};
    if (error == 0)
        carving_find(&carving, subject->reader);
    code_open_modules(&subject->code);
    history_follow_round(&subject->history);
    if (scan != NULL && error == 0)
        *refusal = run_scan(subject, scan, profile, &result);
    if (scan != NULL)
        scan_end(scan);
    if (error == 0 && (*refusal == NULL || occasion.scan != SCAN_NOW)) {
        uint64_t *pinned = resident_measure(&subject->resident, subject->reader,
                                            occasion.alive ? subject->pid : 0, profile);
        snapshot_take(subject,
                      (struct snapshot_notes){scan != NULL && *refusal == NULL ? &result : NULL,
                                              pinned, &carving},
                      profile);
        free(pinned);
    }
    reader_end_snapshot(subject->reader);
    scan_free_result(&result);
    carving_free(&carving);
    return error;
}

void subject_apply_roots(const struct subject *subject, struct profile *profile)
{
    char roots[LEDGER_LONGEST_TEXT + 1];
    if (*reader_text(subject->reader, subject->reader->view.header->roots, roots) != '\0')
        roots_apply(profile, roots);
}

void subject_begin_profile(const struct subject *subject, uint64_t time, struct profile *profile)
{
    profile_init(profile);
    time = time != 0 ? time : os_now(CLOCK_REALTIME);
    uint64_t started = LOAD(&subject->reader->view.header->round_started);
    profile->time = (int64_t)time;
    profile->duration = (int64_t)(time - MIN(time, started));
}

char *subject_profile(struct subject *subject, struct occasion occasion, struct profile *profile)
{
    subject_begin_profile(subject, occasion.time, profile);
    char *refusal = NULL;
    int error = take(subject, occasion, profile, &refusal);
    char *fault = NULL;
    if (error < 0) {
        fault = memory_format("cannot make a profile: %s", os_error_text(error));
    } else if (refusal != NULL && occasion.scan == SCAN_NOW) {
        fault = memory_format("cannot scan it: %s", refusal);
    } else {
        history_add_to(&subject->history, profile);
        comments_add(profile, subject, occasion);
        subject_apply_roots(subject, profile);
        if (refusal != NULL)
            profile_comment(profile, "scan: refused: %s", refusal);
        else if (occasion.scan != SCAN_NOT)
            profile_comment(profile, "#scan: done");
    }
    free(refusal);
    return fault;
}
