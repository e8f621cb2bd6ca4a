/* The roots that threads have: registers, the live parts of stacks, and thread-local storage.
 *
 * glibc keeps a thread's descriptor at the top of its stack, with its static thread-local storage
 * just below. Both outlast the thread, and so do its dead frames. */
#include "command/scan/survey.h"

#include "command/util/map.h"
#include "common/cpu/cpu.h"

enum {
    WORD = sizeof(uint64_t),
    SYSTEM_CALL_SIZE = 2,
    INNERMOST_FRAMES = 8192, /* room for realloc's, and for a signal on top */
    OUR_LARGEST_STACK = 64 * 1024,
    MOST_THREADS = 1 << 20,
};

/* In words, as they have been since glibc 2.4. */
enum { AT_VECTOR = 1, AT_SELF = 2, AT_LIST = 88, AT_ID = 90, DESCRIPTOR_WORDS = 256 };
enum { DESCRIPTOR_ALIGNMENT = 64, MOST_ABOVE_DESCRIPTOR = 16 * 1024, VECTOR_ENTRY = 2 * WORD };

struct descriptor {
    uint64_t address;
    uint64_t words[DESCRIPTOR_WORDS];
};

static bool read_descriptor(const struct space *space, uint64_t address,
                            struct descriptor *descriptor)
{
    const struct area *area = space_area(space, address);
    descriptor->address = address;
    return address % DESCRIPTOR_ALIGNMENT == 0 && area != NULL && area->writable &&
           space_read(space, address, descriptor->words, sizeof descriptor->words) &&
           descriptor->words[0] == address && descriptor->words[AT_SELF] == address;
}

/* Its start and size stand side by side, at a place that differs between versions. The first
 * thread's descriptor has none, and gives an empty range. */
static struct range stack_of(const struct descriptor *descriptor)
{
    for (size_t i = AT_ID; i + 1 < DESCRIPTOR_WORDS; i++) {
        uint64_t start = descriptor->words[i];
        uint64_t size = descriptor->words[i + 1];
        if (start >= OS_PAGE && start < descriptor->address && size >= OS_PAGE && size < start &&
            start + size - descriptor->address < MOST_ABOVE_DESCRIPTOR)
            return (struct range){start, start + size, 0};
    }
    return (struct range){0};
}

static void hold_span(struct survey *survey, uint64_t start, uint64_t end, enum holder_kind kind)
{
    graph_hold_from(&survey->graph, survey->space, start, end, kind);
}

static void hold_words(struct survey *survey, const uint64_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        graph_hold(&survey->graph, graph_find(&survey->graph, words[i]), HOLDER_REGISTERS);
}

/* In a call, the red zone and the vector registers hold only what is left from earlier. */
static bool is_in_call(const struct survey *survey, const struct ledger_thread *state)
{
    return state->pc == 0 ||
           (state->pc >= survey->c_library.start && state->pc < survey->c_library.end &&
            state->system_call - state->pc <= SYSTEM_CALL_SIZE);
}

static void hold_storage(struct survey *survey, const struct descriptor *descriptor)
{
    uint64_t self = descriptor->address;
    uint64_t size = MAX(survey->facts.descriptor_size, sizeof descriptor->words);
    hold_span(survey, self - survey->facts.tls_size, self + size, HOLDER_THREAD_LOCAL);
    /* The first thread's vector of dynamic storage is no block. */
    uint64_t vector = descriptor->words[AT_VECTOR];
    uint64_t entries = space_word(survey->space, vector - VECTOR_ENTRY);
    hold_span(survey, vector, vector + (MIN(entries, (uint64_t)UINT16_MAX) + 1) * VECTOR_ENTRY,
              HOLDER_THREAD_LOCAL);
}

static void hold_thread(struct survey *survey, const struct stopped_thread *thread,
                        struct range first_stack)
{
    const struct ledger_thread *state = &thread->state;
    bool in_call = is_in_call(survey, state);
    hold_words(survey, state->registers, SCAN_REGISTERS);
    if (!in_call)
        hold_words(survey, thread->vectors, state->vectors_size / WORD);

    struct range stack = first_stack;
    struct descriptor descriptor;
    if (read_descriptor(survey->space, state->descriptor, &descriptor)) {
        hold_storage(survey, &descriptor);
        struct range own = stack_of(&descriptor);
        stack = own.end != 0 ? own : stack;
    }
    ranges_add(&survey->claimed, stack.start, stack.end, 0);
    /* From a coroutine or a signal stack, there is no telling how much of its own is live. */
    uint64_t lowest = state->sp - (in_call ? 0 : CPU_RED_ZONE);
    bool at_home = state->sp >= stack.start && state->sp < stack.end;
    hold_span(survey, at_home ? lowest : stack.start, stack.end, HOLDER_STACK);
    const struct area *area = space_area(survey->space, state->sp);
    if (area != NULL && area->ours)
        hold_span(survey, lowest, MIN(area->end, lowest + OUR_LARGEST_STACK), HOLDER_STACK);
}

/* Until it is joined, a thread's descriptor holds its result. */
static bool awaits_join(const struct descriptor *descriptor)
{
    if ((int32_t)descriptor->words[AT_ID] < 0)
        return false;
    /* A detached thread is its own joiner. */
    for (size_t i = AT_ID; i < DESCRIPTOR_WORDS; i++)
        if (descriptor->words[i] == descriptor->address)
            return false;
    return true;
}

static void follow_list(struct survey *survey, uint64_t link, struct map *seen)
{
    struct descriptor descriptor;
    while (seen->count < MOST_THREADS && map_find(seen, link) == 0 &&
           read_descriptor(survey->space, link - (uint64_t)AT_LIST * WORD, &descriptor)) {
        *map_slot(seen, link) = 1;
        struct range stack = stack_of(&descriptor);
        ranges_add(&survey->claimed, stack.start, stack.end, 0);
        if (awaits_join(&descriptor))
            hold_span(survey, descriptor.address, stack.end, HOLDER_THREAD_LOCAL);
        link = descriptor.words[AT_LIST];
    }
}

/* The lists of stacks, in use and kept for later, start among the loader's globals. */
static void claim_stacks_of_ended_threads(struct survey *survey)
{
    struct map seen = {0};
    struct range data = survey->loader_data;
    for (uint64_t at = ROUND_UP(data.start, WORD); at < data.end; at += WORD)
        follow_list(survey, space_word(survey->space, at), &seen);
    map_free(&seen);
}

/* Returns the size of the blocks recorded at `address`, and takes them out of the search. */
static uint64_t hold_old_place(struct survey *survey, uint64_t address, struct ranges *places)
{
    struct graph *graph = &survey->graph;
    uint64_t size = 0;
    for (size_t count = graph_count_to(graph, address);
         count > 0 && graph->blocks.list.at[count - 1].start == address; count--) {
        struct range *block = &graph->blocks.list.at[count - 1];
        graph_hold(graph, (uint32_t)count - 1, HOLDER_STACK);
        ranges_add(places, block->start, block->end, 0);
        size = MAX(size, block->end - block->start);
        block->end = block->start;
    }
    return size;
}

static void suspect(struct survey *survey, uint64_t word, uint64_t size, struct ranges *places)
{
    const struct range *heap = ranges_find(&survey->heaps, word);
    /* The allocator may point to a header before the block. */
    if (heap != NULL && survey_find_unless_chunk(survey, word) == GRAPH_NONE)
        ranges_add(places, word, word + size + (uint64_t)2 * WORD, 0);
}

/* Inside realloc, the content of a block may be in a place that is not recorded yet. That is one of
 * those which the thread has at hand. */
static void hold_moving_blocks(struct survey *survey)
{
    struct ranges places = {0};
    uint64_t *sizes = NEW(uint64_t, survey->threads->count);
    for (size_t i = 0; i < survey->threads->count; i++) {
        uint64_t moving = survey->threads->at[i].state.descriptor + survey->facts.moving;
        sizes[i] = hold_old_place(survey, space_word(survey->space, moving), &places);
    }
    for (size_t i = 0; i < survey->threads->count; i++) {
        const struct ledger_thread *state = &survey->threads->at[i].state;
        for (size_t j = 0; sizes[i] != 0 && j < SCAN_REGISTERS; j++)
            suspect(survey, state->registers[j], sizes[i], &places);
        for (size_t j = 0; sizes[i] != 0 && j < INNERMOST_FRAMES; j += WORD)
            suspect(survey, space_word(survey->space, state->sp - CPU_RED_ZONE + j), sizes[i],
                    &places);
    }
    ranges_merge(&places);
    for (size_t i = 0; i < places.list.count; i++)
        hold_span(survey, places.list.at[i].start, places.list.at[i].end, HOLDER_STACK);
    free(places.list.at);
    free(sizes);
}

void survey_threads(struct survey *survey)
{
    hold_moving_blocks(survey);
    const struct area *area = space_area(survey->space, survey->facts.stack_end);
    struct range first_stack = {area != NULL ? area->start : 0, area != NULL ? area->end : 0, 0};
    ranges_add(&survey->claimed, first_stack.start, first_stack.end, 0);
    /* The arguments and the environment outlast the first thread, and can be changed in place. */
    hold_span(survey, survey->facts.stack_end, first_stack.end, HOLDER_STACK);
    for (size_t i = 0; i < survey->threads->count; i++)
        hold_thread(survey, &survey->threads->at[i], first_stack);
    claim_stacks_of_ended_threads(survey);
}
