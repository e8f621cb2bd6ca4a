#include "command/scan/scan.h"

#include "command/proc/tracer.h"
#include "command/scan/marks.h"
#include "command/scan/parked.h"
#include "command/scan/survey.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define GONE "the process was killed, or ran another program, before its memory was read"

struct scan {
    bool at_exit;
    uint64_t began;
    struct space space;
    stopped_threads threads;
    struct tracer *tracer; /* NULL if no thread is traced */
};

/* A block that is not in the ledger may be the one that holds others. */
static char *ledger_fault(const struct reader *reader)
{
    const struct ledger_header *header = reader->view.header;
    char warning[LEDGER_LONGEST_TEXT + 1];
    bool has_losses = false;
    for (size_t cause = 0; cause < LOSS_CAUSES; cause++)
        has_losses |= LOAD(&header->losses[cause]) != 0;
    const char *fault = NULL;
    if (reader->period != 0)
        fault = "sampling records only some blocks; run it with HEAPLEDGER_SAMPLE=0";
    else if (LOAD(&header->dormant) || LOAD(&header->round) != 0)
        fault = "it has not been recording from its start, so some blocks are unknown";
    else if (LOAD(&header->pauses) != 0 || LOAD(&header->paused))
        fault = "its recording was stopped, so some blocks are unknown";
    else if (LOAD(&header->warning) != 0)
        fault = reader_text(reader, LOAD(&header->warning), warning);
    else if (has_losses)
        fault = "the ledger has lost records; if it was full, raise HEAPLEDGER_MAX_MEMORY";
    else if (reader->damaged)
        fault = "the ledger is damaged";
    return fault != NULL ? memory_copy_string(fault) : NULL;
}

static char *explain_denial(const struct ledger_header *header, int error)
{
    if (error == -ENOENT || error == -ESRCH)
        return memory_copy_string(GONE);
    long scope = tracer_yama_scope();
    const char *cure = "it has changed its user or made itself undumpable, or a sandbox forbids it";
    if (scope == 1 && !header->scan)
        cure = "kernel.yama.ptrace_scope is 1, so start it with HEAPLEDGER_SCAN=1";
    else if (scope > 1)
        cure = "set kernel.yama.ptrace_scope to 1 or 0";
    return memory_format("its memory may not be read (%s); %s", os_error_text(error), cure);
}

/* The memory is that of our host, and nothing in it has moved since it was held. */
static char *host_fault(const struct scan *scan, const struct ledger_header *header)
{
    uint64_t address = UNTRUSTED(header->scanning.header);
    uint64_t key;
    if (scan->at_exit && atomic_load(&header->scanning.released))
        return memory_copy_string("the process gave up waiting for it");
    if (address == 0)
        return memory_copy_string("the process is still starting");
    if (!space_read(&scan->space, address + offsetof(struct ledger_header, key), &key,
                    sizeof key) ||
        key != header->key)
        return memory_copy_string(GONE);
    return NULL;
}

static char *hold(struct scan *scan, const struct ledger_header *header, pid_t pid)
{
    if (scan->at_exit && ACQUIRE(&header->state) != HOST_EXITING)
        return memory_copy_string(GONE);
    if (!process_ids_are_ours())
        return memory_copy_string("/proc is missing, or belongs to another PID namespace");
    int error = space_open(&scan->space, pid);
    if (error < 0)
        return explain_denial(header, error);
    char *refusal = host_fault(scan, header);
    if (refusal == NULL && !(scan->at_exit && parked_collect(header, &scan->space, &scan->threads)))
        scan->tracer = tracer_stop(pid, &scan->threads, &refusal);
    /* An exec meanwhile makes tracing fail in misleading ways. */
    char *cause = refusal != NULL ? host_fault(scan, header) : NULL;
    if (cause == NULL)
        return refusal;
    free(refusal);
    return cause;
}

struct scan *scan_begin(const struct reader *reader, pid_t pid, bool at_exit, char **refusal)
{
    struct scan *scan = NEW(struct scan, 1);
    *scan = (struct scan){.at_exit = at_exit, .began = os_now(CLOCK_MONOTONIC)};
    *refusal = ledger_fault(reader);
    if (*refusal == NULL)
        *refusal = hold(scan, reader->view.header, pid);
    if (*refusal == NULL)
        return scan;
    scan_end(scan);
    return NULL;
}

static void release(struct scan *scan)
{
    if (scan->tracer != NULL)
        tracer_resume(scan->tracer);
    scan->tracer = NULL;
}

static enum heap_kind heap_kind_of(const struct reader *reader)
{
    static const char *const names[HEAP_OTHER] = {"glibc", "jemalloc", "mimalloc"};
    char name[LEDGER_LONGEST_TEXT + 1];
    reader_text(reader, reader->view.header->allocator, name);
    enum heap_kind kind = 0;
    while (kind < HEAP_OTHER && strcmp(name, names[kind]) != 0)
        kind++;
    return kind;
}

static char *read_host(struct scan *scan, struct survey *survey)
{
    const struct ledger_header *header = survey->reader->view.header;
    memcpy(&survey->facts, &header->scanning, sizeof survey->facts);
    bool listed = space_list(&scan->space);
    if (listed) {
        graph_init(&survey->graph, survey->reader);
        survey_globals(survey);
        survey_heaps(survey);
        survey_threads(survey);
        survey_rest(survey);
    }
    char *fault = host_fault(scan, header);
    if (fault == NULL && (!listed || scan->threads.count == 0 || survey->loader_data.end == 0))
        fault = memory_copy_string("its mappings or threads cannot be read from /proc");
    return fault != NULL ? fault : ledger_fault(survey->reader);
}

char *scan_run(struct scan *scan, struct reader *reader, const struct scan_module *modules,
               size_t module_count, struct profile *profile, struct scan_result *result)
{
    struct survey survey = {
        .reader = reader,
        .modules = modules,
        .module_count = module_count,
        .threads = &scan->threads,
        .space = &scan->space,
        .heap_kind = heap_kind_of(reader),
        .forked = reader->view.header->forked,
    };
    char *refusal = read_host(scan, &survey);
    release(scan);
    if (refusal == NULL) {
        profile_comment(profile, "#scan_pause: %.3f s",
                        (double)(os_now(CLOCK_MONOTONIC) - scan->began) / SECOND);
        if (survey.forked)
            profile_comment(profile, "scan_limit: more may be lost, as in a forked process free "
                                     "memory cannot be told from inherited blocks");
        result->mark_of_cell = NEW(uint32_t, reader->counts[LEDGER_CELLS]);
        marks_assign(&survey.graph, result);
    }
    for (size_t i = 0; i < survey.opened.count; i++)
        symbols_close(survey.opened.at[i]);
    free(survey.opened.at);
    free(survey.claimed.list.at);
    free(survey.heaps.list.at);
    graph_free(&survey.graph);
    return refusal;
}

void scan_end(struct scan *scan)
{
    release(scan);
    stopped_threads_free(&scan->threads);
    space_close(&scan->space);
    free(scan);
}

void scan_free_result(struct scan_result *result)
{
    for (size_t i = 0; i < result->marks.count; i++)
        free(result->marks.at[i].holder);
    free(result->marks.at);
    free(result->mark_of_cell);
}
