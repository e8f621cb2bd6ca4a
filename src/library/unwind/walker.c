#include "library/unwind/walker.h"

#include "common/base/os.h"
#include "common/ledger/contexts.h"
#include "library/unwind/learn.h"
#include "library/unwind/stepper.h"

#include <errno.h>
#include <string.h>

enum { SIDE_STACK_SIZE = 32 * 1024, WITNESSES_PER_LEVEL = 2 };

bool unwinder_init(struct unwinder *unwinder, struct ledger *ledger, struct arena *arena,
                   const struct options *options, bool (*watch)(uintptr_t block))
{
    *unwinder = (struct unwinder){
        .modules = {.ledger = ledger, .arena = arena, .watch = watch},
        .kind = (enum unwinder_kind)options->unwinder,
        .depth = (uint32_t)options->depth,
    };
    return rules_init(&unwinder->rules, arena);
}

bool unwinder_unload(struct unwinder *unwinder, uintptr_t block)
{
    uintptr_t start;
    uintptr_t end;
    if (!modules_forget(&unwinder->modules, block, &start, &end))
        return false;
    rules_forget(&unwinder->rules, start, end);
    stepper_forget();
    return true;
}

size_t walker_size(const struct unwinder *unwinder)
{
    size_t per_frame = sizeof(struct level) + sizeof(struct new_frame) + 2 * sizeof(uint32_t) +
                       WITNESSES_PER_LEVEL * sizeof(struct witness);
    return SIDE_STACK_SIZE + sizeof(struct memos) + (unwinder->depth + 2) * per_frame;
}

bool walker_init(struct walker *walker, struct unwinder *unwinder, struct arena *arena)
{
    size_t depth = unwinder->depth;
    char *memory = arena_take(arena, walker_size(unwinder));
    if (memory == NULL)
        return false;
    walker->unwinder = unwinder;
    walker->side_stack_top = memory + SIDE_STACK_SIZE;
    walker->memos = (void *)walker->side_stack_top;
    walker->levels = (void *)(walker->memos + 1);
    walker->new_frames = (void *)(walker->levels + depth + 2);
    walker->witnesses = (void *)(walker->new_frames + depth);
    uint32_t *frames = (void *)(walker->witnesses + depth * WITNESSES_PER_LEVEL);
    walker->trace = (struct trace){.frames = frames, .capacity = unwinder->depth};
    walker->reference = (struct trace){.frames = frames + depth, .capacity = unwinder->depth};
    return true;
}

void walker_adopt(struct walker *walker)
{
    bounds_init(&walker->bounds);
    walker_refresh(walker);
}

void walker_refresh(struct walker *walker)
{
    walker->levels[0].sp = UINTPTR_MAX;
    walker->levels[1].sp = 0;
    memset(walker->memos->heads, 0, sizeof walker->memos->heads);
    walker->leaf = 0;
    walker->witness_count = 0;
    walker->traced = false;
    walker->by_rules = stepper_is_ready() && walker->unwinder->kind != UNWINDER_LIBUNWIND;
}

struct errand {
    struct walker *walker;
    struct trace *trace;
    rule learnt;
    uintptr_t caller;
    bool on_own_stack;
    uintptr_t registers[CPU_REGISTERS];
};

/* A handler must not run on the side stack: it may be too small, and a collector that stops threads
 * by signal would take it for the thread's own. */
static void run_aside(void (*function)(void *), struct errand *errand)
{
    int saved = errno;
    uint64_t mask = os_block_signals();
    cpu_call_on_stack(function, errand, errand->walker->side_stack_top);
    os_restore_signals(mask);
    errno = saved;
}

static void learn_aside(void *argument)
{
    struct errand *errand = argument;
    struct unwinder *unwinder = errand->walker->unwinder;
    uintptr_t pc = errand->registers[CPU_PC];
    uint32_t frame;
    enum code_kind code = modules_frame(&unwinder->modules, pc, &frame);
    rule learnt = RULE_BROKEN;
    if (code == CODE_GENERATED)
        learnt = rule_guess();
    else if (code != CODE_NONE && code != CODE_UNRECORDED)
        learnt = learn_rule(pc);
    /* The loader's entry point has no unwind information, and no caller either. */
    if (code == CODE_LOADER && rule_kind(learnt) == RULE_GUESS)
        learnt = RULE_OUTERMOST;
    if (code == CODE_MODULE && rule_kind(learnt) == RULE_GUESS)
        frame = modules_mark_guess(&unwinder->modules, frame);
    errand->learnt = (uint64_t)frame << 32 | learnt;
    /* What is not code now may be code later. */
    if (code != CODE_NONE)
        rules_add(&unwinder->rules, pc, errand->learnt);
}

static COLD rule learn(struct walker *walker, uintptr_t pc)
{
    struct rules *rules = &walker->unwinder->rules;
    rule known = pc == 0 ? RULE_OUTERMOST : rules_find(ACQUIRE(&rules->table), pc);
    if (known != RULE_UNKNOWN)
        return known;
    if (!rules_make_room(rules))
        return (uint64_t)ROOT_UNKNOWN << 32 | RULE_BROKEN;
    struct errand errand = {.walker = walker, .registers[CPU_PC] = pc};
    run_aside(learn_aside, &errand);
    return errand.learnt;
}

ALWAYS_INLINE rule rule_for(struct walker *walker, struct rules_table *table, uintptr_t pc)
{
    rule known = rules_find(table, pc);
    return LIKELY(known != RULE_UNKNOWN) ? known : learn(walker, pc);
}

static enum ledger_root root_after(rule last)
{
    return rule_kind(last) == RULE_OUTERMOST ? ROOT_COMPLETE : ROOT_INCOMPLETE;
}

static void trace_aside(void *argument)
{
    struct errand *errand = argument;
    struct modules *modules = &errand->walker->unwinder->modules;
    if (stepper_is_ready())
        trace_with_libunwind(errand->trace, modules, &errand->walker->bounds, errand->registers);
    else if (errand->on_own_stack)
        trace_with_libgcc(errand->trace, modules);
    else
        trace_caller_alone(errand->trace, modules, errand->caller);
}

static NOINLINE void trace_slowly(struct walker *walker, struct trace *trace, uintptr_t caller)
{
    struct errand errand = {.walker = walker, .trace = trace, .caller = caller};
    cpu_capture(errand.registers);
    errand.on_own_stack = bounds_enter(&walker->bounds, errand.registers[CPU_SP]);
    run_aside(trace_aside, &errand);
}

/* For stacks that cannot be saved: too deep, or not the thread's own. False at a hard frame. */
static bool trace_by_rules(struct walker *walker, struct registers at)
{
    struct rules_table *table = ACQUIRE(&walker->unwinder->rules.table);
    struct trace *trace = &walker->trace;
    trace_clear(trace);
    for (uint32_t steps = 0; steps < 2 * trace->capacity + 64; steps++) {
        rule step = rule_for(walker, table, at.pc);
        if (!trace_add(trace, rule_frame(step)))
            break;
        if (rule_kind(step) == RULE_HARD)
            return false;
        if (!rule_step(step, &at, &walker->bounds)) {
            trace->root = root_after(step);
            break;
        }
    }
    return true;
}

static NOINLINE uint64_t walk_whole(struct walker *walker, uintptr_t pc, uintptr_t sp, uintptr_t fp)
{
    if (!walker->by_rules || !trace_by_rules(walker, (struct registers){pc, sp, fp}))
        trace_slowly(walker, &walker->trace, pc);
    bounds_leave(&walker->bounds);
    walker->traced = true;
    uint64_t hash = hash_word(walker->trace.root);
    for (uint32_t i = walker->trace.count; i-- > 0;)
        hash = hash_step(hash, walker->trace.frames[i]);
    return hash;
}

/* The deepest saved level from which the way to the root is as it was. */
ALWAYS_INLINE struct level *deepest_intact(const struct walker *walker, uintptr_t sp)
{
    struct level *level = walker->levels;
    while (level[1].sp >= sp && ((const uintptr_t *)level[1].sp)[-1] == level[1].pc)
        level++;
    for (uint32_t i = 0; UNLIKELY(i < walker->witness_count); i++) {
        const struct witness *witness = &walker->witnesses[i];
        if (&walker->levels[witness->level] > level)
            break;
        if (*witness->slot != witness->value)
            return &walker->levels[witness->level - 1];
    }
    return level;
}

static void add_witness(struct walker *walker, const struct level *level, uintptr_t slot,
                        uintptr_t value)
{
    walker->witnesses[walker->witness_count++] =
        (struct witness){(const uintptr_t *)slot, value, (uint32_t)(level - walker->levels)};
}

/* Notes what the step from `level` to its caller read besides the return address. */
static NOINLINE void note_use_of_fp(struct walker *walker, struct level *level, rule step)
{
    const struct level *caller = level - 1;
    bool realigned = rule_kind(step) == RULE_REALIGNED;
    bool restores = realigned || rule_saved_fp(step) != 0;
    level->needs_fp = rule_uses_fp(step) || !restores;
    if (caller == walker->levels)
        return;
    if (realigned)
        add_witness(walker, level, level->fp - rule_offset(step), caller->sp);
    if (restores && caller->needs_fp)
        add_witness(walker, level, realigned ? level->fp : caller->sp - WORD - rule_saved_fp(step),
                    caller->fp);
}

/* Hangs the new frames below `level`, outermost first. Returns the new leaf. */
ALWAYS_INLINE struct level *save(struct walker *walker, struct level *level, struct new_frame *end)
{
    uint32_t joint = (uint32_t)(level - walker->levels);
    while (UNLIKELY(walker->witness_count > 0) &&
           walker->witnesses[walker->witness_count - 1].level > joint)
        walker->witness_count--;
    uint64_t hash = level->hash;
    for (const struct new_frame *first = walker->new_frames; end-- != first;) {
        bool caller_needs_fp = level->needs_fp;
        hash = hash_step(hash, rule_frame(end->rule));
        *++level = (struct level){end->at.sp, end->at.pc, end->at.fp, hash, rule_frame(end->rule),
                                  0,          false};
        if (UNLIKELY(caller_needs_fp || rule_uses_fp(end->rule)))
            note_use_of_fp(walker, level, end->rule);
    }
    level[1].sp = 0;
    walker->leaf = (uint32_t)(level - walker->levels);
    walker->traced = false;
    return level;
}

/* The step for a plain rule. False if it would leave the thread's own stack. */
ALWAYS_INLINE bool step_plainly(rule step, struct registers *at, uintptr_t top)
{
    uintptr_t cfa = (rule_kind(step) == RULE_FROM_FP ? at->fp : at->sp) + rule_offset(step);
    uintptr_t fp_slot = cfa - WORD - rule_saved_fp(step);
    if (UNLIKELY(cfa > top || fp_slot - at->sp >= top - at->sp))
        return false;
    uintptr_t saved_fp = *(const uintptr_t *)fp_slot;
    at->fp = rule_saved_fp(step) != 0 ? saved_fp : at->fp;
    at->pc = ((const uintptr_t *)cfa)[-1];
    at->sp = cfa;
    return true;
}

enum odd_step { ODD_STEPPED, ODD_AT_ROOT, ODD_UNSAVABLE };

static NOINLINE enum odd_step step_oddly(struct walker *walker, const struct new_frame *frame,
                                         struct registers *caller)
{
    *caller = frame->at;
    bool stepped = rule_step(frame->rule, caller, &walker->bounds);
    bool strayed = walker->bounds.proven != 0;
    if (strayed || rule_kind(frame->rule) == RULE_HARD)
        return ODD_UNSAVABLE;
    if (!stepped)
        return ODD_AT_ROOT;
    return caller->sp > frame->at.sp && caller->sp <= walker->bounds.top ? ODD_STEPPED
                                                                         : ODD_UNSAVABLE;
}

static NOINLINE struct level *replace_root(struct walker *walker, rule last)
{
    walker->levels[0].context = root_after(last);
    walker->levels[0].hash = hash_word(root_after(last));
    return walker->levels;
}

/* Returns the leaf, or NULL for a stack that cannot be saved. */
ALWAYS_INLINE struct level *walk_and_join(struct walker *walker, struct registers at)
{
    struct rules_table *table = ACQUIRE(&walker->unwinder->rules.table);
    struct level *level = deepest_intact(walker, at.sp);
    struct new_frame *next = walker->new_frames;
    size_t depth = walker->unwinder->depth;
    const struct new_frame *limit = next + depth;
    for (;;) {
        while (level->sp < at.sp)
            level--;
        /* An intact level's return slot holds its pc, so equal stack pointers mean equal pcs. */
        if (level->sp == at.sp && LIKELY(!level->needs_fp || level->fp == at.fp))
            break;
        if (UNLIKELY(next == limit))
            return NULL;
        rule step = rule_for(walker, table, at.pc);
        *next++ = (struct new_frame){at, step};
        if (LIKELY(rule_is_plain(step)) && step_plainly(step, &at, walker->bounds.top))
            continue;
        struct registers caller;
        enum odd_step outcome = step_oddly(walker, next - 1, &caller);
        if (outcome == ODD_UNSAVABLE)
            return NULL;
        if (outcome == ODD_AT_ROOT) {
            level = replace_root(walker, step);
            break;
        }
        at = caller;
    }
    if (UNLIKELY((size_t)(level - walker->levels) + (size_t)(next - walker->new_frames) > depth))
        return NULL;
    return save(walker, level, next);
}

static void check(struct walker *walker, bool memo_agreed)
{
    struct trace *ours = &walker->trace;
    if (!walker->traced) {
        trace_clear(ours);
        ours->root = walker->levels[0].context;
        for (uint32_t i = walker->leaf; i > 0; i--)
            trace_add(ours, walker->levels[i].frame);
    }
    struct trace *theirs = &walker->reference;
    trace_slowly(walker, theirs, 0);
    bounds_leave(&walker->bounds);
    struct ledger_header *header = walker->unwinder->modules.ledger->view.header;
    atomic_fetch_add(&header->unwind_checked, 1);
    if (!memo_agreed || ours->root != theirs->root || ours->count != theirs->count ||
        memcmp(ours->frames, theirs->frames, ours->count * sizeof *ours->frames) != 0)
        atomic_fetch_add(&header->unwind_mismatches, 1);
}

/* Copies the saved stack into a memo, if it fits. */
static NOINLINE void memorize(struct walker *walker, size_t index)
{
    size_t count = ROUND_UP((size_t)walker->leaf + walker->witness_count, 2);
    if (count > MEMO_WORDS)
        return;
    struct memo_word *word = walker->memos->words[index];
    const struct level *leaf = &walker->levels[walker->leaf];
    for (const struct level *level = leaf; level != walker->levels; level--)
        *word++ = (struct memo_word){(const uintptr_t *)level->sp - 1, level->pc};
    for (uint32_t i = 0; i < walker->witness_count; i++)
        *word++ = (struct memo_word){walker->witnesses[i].slot, walker->witnesses[i].value};
    if (word != walker->memos->words[index] + count)
        *word = word[-1];
    walker->memos->heads[index] =
        (struct memo){leaf->sp, leaf->fp, leaf->hash, 0, (uint16_t)count, leaf->needs_fp};
}

static NOINLINE uint64_t walk(struct walker *walker, uintptr_t pc, uintptr_t sp, uintptr_t fp,
                              size_t index)
{
    walker->recalled.sp = 0;
    /* After one cut stack the next is likely to be cut too. */
    bool cut = UNLIKELY(walker->traced) && walker->trace.root == ROOT_TRUNCATED;
    struct level *leaf = NULL;
    if (bounds_enter(&walker->bounds, sp) && LIKELY(walker->by_rules && !cut))
        leaf = walk_and_join(walker, (struct registers){pc, sp, fp});
    if (UNLIKELY(leaf == NULL))
        return walk_whole(walker, pc, sp, fp);
    struct memo *memo = &walker->memos->heads[index];
    memo->sp = 0;
    memo->streak = (memo->streak + 1) * (memo->hash == leaf->hash);
    memo->hash = leaf->hash;
    if (UNLIKELY(memo->streak == MEMO_STREAK))
        memorize(walker, index);
    return leaf->hash;
}

static COLD uint64_t walk_and_check(struct walker *walker, uintptr_t pc, uintptr_t sp, uintptr_t fp,
                                    size_t index)
{
    bool held = memo_holds(walker->memos, index, (struct registers){pc, sp, fp});
    struct memo memo = walker->memos->heads[index];
    uint64_t hash = walk(walker, pc, sp, fp, index);
    if (held)
        walker->memos->heads[index] = memo;
    if (walker->by_rules)
        check(walker, !held || memo.hash == hash);
    return hash;
}

uint64_t walker_walk(struct walker *walker, uintptr_t pc, uintptr_t sp, uintptr_t fp)
{
    struct registers at = {pc, sp, fp};
    size_t index = memo_index(at);
    if (UNLIKELY(walker->unwinder->kind == UNWINDER_CHECK))
        return walk_and_check(walker, pc, sp, fp, index);
    if (!memo_holds(walker->memos, index, at))
        return walk(walker, pc, sp, fp, index);
    walker->recalled = at;
    return walker->memos->heads[index].hash;
}

uint32_t walker_context(struct walker *walker)
{
    struct registers at = walker->recalled;
    if (at.sp != 0)
        walk(walker, at.pc, at.sp, at.fp, memo_index(at));
    struct ledger *ledger = walker->unwinder->modules.ledger;
    if (walker->traced) {
        uint32_t context = walker->trace.root;
        for (uint32_t i = walker->trace.count; i-- > 0;)
            context = contexts_child(ledger, context, walker->trace.frames[i]);
        return context;
    }
    struct level *leaf = &walker->levels[walker->leaf];
    struct level *level = leaf;
    while (level->context == 0)
        level--;
    for (uint32_t context = level->context; level != leaf; level->context = context)
        if ((++level)->frame != 0)
            context = contexts_child(ledger, context, level->frame);
    return leaf->context;
}
