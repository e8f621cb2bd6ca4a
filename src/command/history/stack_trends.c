#include "command/history/stack_trends.h"

#include "command/profile/facts.h"

#include <math.h>

enum { MAX_FINDINGS = 1000, MAX_SLOT_SIZE = 64 };

struct judged_stack {
    struct stack_evidence now;
    uint32_t context;
    uint32_t next; /* one more than the index of the next in its group */
    enum trend trend;
};

/* A finding, which may_be_full can still withdraw. */
struct finding_candidate {
    struct finding finding;
    uint32_t first; /* the first stack of its group, counted like `next` */
    bool by_doubling;
};

typedef VECTOR(struct finding_candidate) candidate_list;

void stack_trends_init(struct stack_trends *trends, struct history *history,
                       struct profile *profile)
{
    *trends = (struct stack_trends){.history = history, .profile = profile};
    trends->is_early = profile_seconds_at(profile, profile->time) < TREND_MIN_LIFE;
    for (size_t i = 0; i < TREND_GENERATIONS; i++) {
        double before_now = (double)profile->duration * (1 - trend_generation_end(i));
        trends->generation_ends[i] =
            ages_epoch_at(&history->ages, profile_sum(profile->time, -(int64_t)before_now));
    }
    for (size_t i = 0; i < history->stacks.spans.count; i++)
        trends->times[i] = profile_seconds_at(profile, history->stacks.spans.at[i].time.from);
}

struct stack_evidence *stack_trends_evidence(struct stack_trends *trends, uint32_t stack)
{
    uint32_t *slot = map_slot(&trends->by_stack, stack);
    if (*slot == 0) {
        *VECTOR_ADD(&trends->list) =
            (struct judged_stack){.context = stack, .trend = TREND_UNKNOWN};
        *slot = (uint32_t)trends->list.count;
    }
    return &trends->list.at[*slot - 1].now;
}

static bool read_evidence(const struct stack_trends *trends, const struct judged_stack *stack,
                          struct trend_evidence *evidence)
{
    *evidence = (struct trend_evidence){
        .life = profile_seconds_at(trends->profile, trends->profile->time),
        .times = trends->times,
        .now = stack->now,
    };
    evidence->now.live = (float)stack->now.live; /* rounded as the minima are */
    return stack_history_read(&trends->history->stacks, stack->context, evidence);
}

static int64_t round_clamped(double number)
{
    return number > 0 ? llround(MIN(number, 1e18)) : 0;
}

static struct finding_candidate candidate_for(const struct stack_trends *trends, uint32_t first,
                                              const struct trend_evidence *evidence,
                                              struct trend_verdict verdict)
{
    struct finding finding = {
        .has_stopped = verdict.has_stopped,
        .steps = verdict.steps,
        .life = trends->profile->duration,
        .since = round_clamped(verdict.since * 1e9),
        .until = round_clamped(verdict.until * 1e9),
        .gain = round_clamped(verdict.gain),
        .blocks = round_clamped(evidence->now.blocks),
        .rate = verdict.rate > 0 ? MIN(verdict.rate, 1e17) : 0,
        .variance = MIN(evidence->now.variance, 1e50),
    };
    trend_levels(evidence, finding.levels);
    double live = 0;
    double largest = -1;
    for (uint32_t at = first; at != 0; at = trends->list.at[at - 1].next) {
        const struct judged_stack *member = &trends->list.at[at - 1];
        live += member->now.live;
        finding.stack = member->now.live > largest ? member->context : finding.stack;
        largest = MAX(largest, member->now.live);
    }
    finding.live = round_clamped(live);
    return (struct finding_candidate){finding, first, verdict.by_doubling};
}

static void set_trend(struct stack_trends *trends, uint32_t first, enum trend trend,
                      bool only_unknown)
{
    for (uint32_t at = first; at != 0; at = trends->list.at[at - 1].next)
        if (!only_unknown || trends->list.at[at - 1].trend == TREND_UNKNOWN)
            trends->list.at[at - 1].trend = trend;
}

static void judge_group(struct stack_trends *trends, uint32_t first, candidate_list *candidates)
{
    struct trend_evidence sum;
    read_evidence(trends, &trends->list.at[first - 1], &sum);
    for (uint32_t at = trends->list.at[first - 1].next; at != 0;
         at = trends->list.at[at - 1].next) {
        struct trend_evidence evidence;
        read_evidence(trends, &trends->list.at[at - 1], &evidence);
        trend_add(&sum, &evidence);
    }
    struct trend_verdict verdict = trend_judge(&sum);
    set_trend(trends, first, verdict.trend, verdict.trend != TREND_GROWING);
    if (verdict.trend == TREND_GROWING || verdict.has_stopped)
        *VECTOR_ADD(candidates) = candidate_for(trends, first, &sum, verdict);
}

/* A leak may be spread over many stacks of one caller, as in an interpreter, with too little in
 * each. So the stacks that could be part of one are grouped by caller, and judged together. */
static void judge_all(struct stack_trends *trends, candidate_list *candidates)
{
    AUTO(map_free) struct map group_of_caller = {0};
    AUTO_FREE VECTOR(uint32_t) groups = {0};
    for (uint32_t index = 0; index < trends->list.count; index++) {
        struct judged_stack *stack = &trends->list.at[index];
        struct trend_evidence evidence;
        if (stack->now.live == 0 || !read_evidence(trends, stack, &evidence))
            continue;
        struct trend_verdict verdict = trend_judge(&evidence);
        stack->trend = verdict.trend;
        if (verdict.trend == TREND_GROWING || verdict.has_stopped) {
            *VECTOR_ADD(candidates) = candidate_for(trends, index + 1, &evidence, verdict);
        } else if (verdict.trend == TREND_UNKNOWN ||
                   (verdict.trend == TREND_STEADY && !verdict.has_fallen &&
                    evidence.now.freed < evidence.now.live)) {
            uint32_t *group =
                map_slot(&group_of_caller, history_caller_of(trends->history, stack->context));
            if (*group == 0 || groups.count == 0) {
                *VECTOR_ADD(&groups) = 0;
                *group = (uint32_t)groups.count;
            }
            stack->next = groups.at[*group - 1];
            groups.at[*group - 1] = index + 1;
        }
    }
    VECTOR_FOR_EACH (first, &groups)
        if (trends->list.at[*first - 1].next != 0)
            judge_group(trends, *first, candidates);
}

/* A hash table's array doubles as entries are added. If a stack that could be those entries has
 * stopped growing since the last doubling, the array may have stopped too. */
static bool may_be_full(const candidate_list *candidates, const struct finding *array)
{
    VECTOR_FOR_EACH (candidate, candidates) {
        const struct finding *other = &candidate->finding;
        if (other->has_stopped && other->blocks >= array->live / MAX_SLOT_SIZE &&
            other->until >= array->until - array->life / 20)
            return true;
    }
    return false;
}

static int worst_first(const void *a, const void *b)
{
    const struct finding *first = a;
    const struct finding *second = b;
    int order = COMPARE(first->has_stopped, second->has_stopped);
    return order != 0 ? order : COMPARE(second->rate, first->rate);
}

void stack_trends_judge(struct stack_trends *trends)
{
    struct profile *profile = trends->profile;
    AUTO_FREE candidate_list candidates = {0};
    judge_all(trends, &candidates);
    VECTOR_FOR_EACH (candidate, &candidates) {
        if (candidate->by_doubling && may_be_full(&candidates, &candidate->finding))
            set_trend(trends, candidate->first, TREND_UNKNOWN, false);
        else
            *VECTOR_ADD(&profile->findings) = candidate->finding;
    }
    if (profile->findings.count <= MAX_FINDINGS)
        return;
    VECTOR_SORT(&profile->findings, worst_first);
    if (!profile->findings.at[MAX_FINDINGS].has_stopped)
        facts_add(profile, FACT_FINDINGS,
                  "rates are of the %d stacks that grow fastest; the label trend is on all",
                  MAX_FINDINGS);
    profile->findings.count = MAX_FINDINGS;
}

enum trend stack_trends_trend_of(const struct stack_trends *trends, uint32_t stack)
{
    uint32_t index = map_find(&trends->by_stack, stack);
    return index != 0 ? trends->list.at[index - 1].trend : TREND_UNKNOWN;
}

void stack_trends_free(struct stack_trends *trends)
{
    map_free(&trends->by_stack);
    free(trends->list.at);
}
