#include "command/snapshot/comments.h"

#include "command/proc/process.h"
#include "common/base/options.h"
#include "common/base/os.h"
#include "common/base/text.h"

#include <inttypes.h>
#include <stdio.h>

static void add_text(struct profile *profile, const struct reader *reader, const char *key,
                     uint32_t index)
{
    char text[LEDGER_LONGEST_TEXT + 1];
    if (*reader_text(reader, index, text) != '\0')
        profile_comment(profile, "%s: %s", key, text);
}

static void add_parent(struct profile *profile, const struct ledger_header *header)
{
    int64_t inherited = UNTRUSTED(header->inherited);
    profile_comment(profile, "%sparent: %" PRIu32, header->forked ? "" : "#", header->parent);
    if (header->forked && inherited >= 0)
        profile_comment(profile,
                        "inherited: %" PRId64
                        " bytes were live at the fork; they are in the profile of %" PRIu32,
                        inherited, header->parent);
    else if (header->forked)
        profile_comment(
            profile, "inherited: unknown; what was live at the fork is in the profile of %" PRIu32,
            header->parent);
}

static void add_resident_size(struct profile *profile, pid_t pid)
{
    char line[128];
    FILE *file = process_open(pid, "statm");
    if (file == NULL)
        return;
    char *second = line;
    if (fgets(line, sizeof line, file) != NULL && strtoull(line, &second, 10) != 0)
        profile_comment(profile, "#rss: %llu", strtoull(second, NULL, 10) * OS_PAGE);
    fclose(file);
}

uint64_t comments_list_causes(struct text *text, const uint64_t *counts, const char *const *causes,
                              size_t cause_count)
{
    uint64_t total = 0;
    for (size_t cause = 0; cause < cause_count; cause++) {
        if (counts[cause] == 0)
            continue;
        text_add(text, text->length > 0 ? "; " : "");
        text_add_number(text, counts[cause], 10);
        TEXT_JOIN(text, " ", causes[cause]);
        total += counts[cause];
    }
    return total;
}

void comments_add_losses(struct profile *profile, const struct ledger_header *header)
{
    static const char *const causes[LOSS_CAUSES] = {
        [LOSS_BLOCK] = "live blocks found no room in the ledger",
        [LOSS_STACK] = "stacks found no room in the ledger",
        [LOSS_THREAD] = "calls came from threads that found no room in the ledger",
        [LOSS_REENTRY] = "calls came from signal handlers that interrupted a hook",
        [LOSS_FREE] = "blocks were freed unseen",
    };
    uint64_t counts[LOSS_CAUSES];
    for (size_t cause = 0; cause < LOSS_CAUSES; cause++)
        counts[cause] = LOAD(&header->losses[cause]);
    char buffer[512];
    struct text details = TEXT_IN(buffer);
    uint64_t total = comments_list_causes(&details, counts, causes, LOSS_CAUSES);
    if (total == 0)
        profile_comment(profile, "#lost_records: 0");
    else
        profile_comment(profile, "lost_records: %" PRIu64 " (this profile is incomplete: %s)",
                        total, buffer);
}

char *comments_hidden_heap(const struct host_code *code)
{
    static const char *const allocators[] = {
        "_rjem_malloc", "_rjem_mallocx",     "je_malloc", "je_mallocx",
        "mi_malloc",    "mi_malloc_aligned", "tc_malloc", NULL,
    };
    struct symbols *program = host_code_program(code);
    if (program == NULL || LOAD(&code->reader->view.header->warning) != 0)
        return NULL;
    if (symbols_has_section(program, ".go.buildinfo"))
        return memory_copy_string("Go's own heap is not seen, only what C code allocates; use "
                                  "runtime/pprof for the rest");
    const char *found = symbols_any_of(program, allocators);
    return found == NULL
               ? NULL
               : memory_format("an allocator (%s) is linked statically, so its allocations are not "
                               "seen; link it dynamically, or build without it",
                               found);
}

bool comments_saw_nothing(const struct profile *profile, const struct ledger_header *header)
{
    return profile->samples.count == 0 && (header->events & EVENTS_HEAP) && header->sample == 0 &&
           LOAD(&header->warning) == 0 && LOAD(&header->round) == 0 && !LOAD(&header->paused) &&
           LOAD(&header->pauses) == 0;
}

static void add_warnings(struct profile *profile, const struct host_code *code)
{
    uint32_t warning = LOAD(&code->reader->view.header->warning);
    char *hidden = comments_hidden_heap(code);
    add_text(profile, code->reader, "warning", warning);
    if (hidden != NULL)
        profile_comment(profile, "warning: %s", hidden);
    else if (!(code->reader->view.header->events & EVENTS_HEAP))
        profile_comment(profile,
                        "warning: allocations are not recorded, as HEAPLEDGER_EVENTS lacks heap");
    else if (code->reader->view.header->dormant)
        profile_comment(
            profile,
            "warning: nothing is recorded, as HEAPLEDGER_ACTIVE is off; use heapledger start");
    else if (comments_saw_nothing(profile, code->reader->view.header))
        profile_comment(profile, "warning: " COMMENTS_NOTHING_SEEN);
    if (code->reader->damaged)
        profile_comment(profile, "warning: the ledger is damaged, so this profile is partial");
    free(hidden);
}

static void add_recording(struct profile *profile, const struct ledger_header *header)
{
    if (LOAD(&header->dormant))
        return;
    if (LOAD(&header->round) != 0)
        profile_comment(
            profile,
            "recording: started %.1f s into the process's life; what came before is left out",
            (double)(int64_t)(LOAD(&header->round_started) - header->started) / 1e9);
    if (LOAD(&header->pauses) != 0)
        profile_comment(profile, "stopped: %s; what happened meanwhile is left out",
                        LOAD(&header->paused) ? "recording is paused"
                                              : "recording was paused for a while");
}

static void add_perf_map(struct profile *profile, const struct perf_map *map)
{
    if (map->bad_lines != 0 || map->is_full)
        profile_comment(profile, "perf_map: %" PRIu64 " bad lines were skipped%s", map->bad_lines,
                        map->is_full ? ", and all past the limit of its size" : "");
    if (map->has_open_line && !map->is_full)
        profile_comment(profile, "perf_map: its last line has no line end, and was not used");
    size_t reused = 0;
    for (size_t i = 0; map->entries.count > 0 && i < profile->locations.count; i++)
        reused += perf_map_is_reused(map, profile->locations.at[i].address);
    if (reused != 0)
        profile_comment(profile,
                        "reused_code: %zu frames lie where several generated functions have "
                        "been, and have the latest one's name",
                        reused);
}

void comments_add_process(struct profile *profile, const struct host_model *model,
                          struct occasion occasion)
{
    const struct host_code *code = &model->code;
    const struct ledger_header *header = code->reader->view.header;
    add_text(profile, code->reader, "command", header->command);
    profile_comment(profile, "#pid: %d", model->pid);
    add_text(profile, code->reader, "#name", header->name);
    if (LOAD(&header->state) == HOST_EXECUTING && !occasion.alive)
        profile_comment(profile, "#executed: another program");
    add_parent(profile, header);
    if (occasion.trigger != NULL)
        profile_comment(profile, "trigger: %s", occasion.trigger);
    else
        facts_add_trigger(profile, occasion.trigger_id);
    add_perf_map(profile,
                 model->times.code.has_generated ? &model->times.code.perf_map : &code->perf_map);
    add_recording(profile, header);
    if (LOAD(&header->overflows) != 0)
        profile_comment(
            profile,
            "overflows: %" PRIu64
            " tags, roots or pools were past a limit; they are under [other], or left out",
            LOAD(&header->overflows));
}

void comments_add(struct profile *profile, const struct host_model *model, struct occasion occasion)
{
    const struct host_code *code = &model->code;
    const struct ledger_header *header = code->reader->view.header;
    comments_add_process(profile, model, occasion);
    add_text(profile, code->reader, "#allocator", header->allocator);
    if (occasion.alive)
        add_resident_size(profile, code->pid);
    if (header->sample != 0)
        profile_comment(profile,
                        "sample: %" PRIu64
                        " (figures are estimates, from one sample in about this many bytes)",
                        header->sample);
    comments_add_losses(profile, header);
    if (header->unwinder == UNWINDER_CHECK) {
        profile_comment(profile, "unwind_checked: %" PRIu64, LOAD(&header->unwind_checked));
        profile_comment(profile, "unwind_mismatches: %" PRIu64, LOAD(&header->unwind_mismatches));
    }
    add_warnings(profile, code);
}
