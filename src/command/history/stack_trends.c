#include "command/history/stack_trends.h"

#include <math.h>
#include <string.h>

enum { MOST_FINDINGS = 1000, LARGEST_SLOT = 64 };

struct verdict {
    struct stack_evidence holding;
    uint32_t stack;
    uint32_t next; /* one more than the index of the next in its group */
    enum trend trend;
};

/* What will be a finding, unless a later thought undoes it. */
struct candidate {
    struct finding finding;
    uint32_t first; /* of its group, as in `next` */
    bool by_doubling;
};

typedef VECTOR(struct candidate) candidate_list;

void stack_trends_init(struct stack_trends *trends, struct history *history,
                       struct profile *profile)
{
    *trends = (struct stack_trends){.history = history, .profile = profile};
    trends->is_early = profile_seconds_at(profile, profile->time) < TREND_SHORTEST_LIFE;
    for (size_t i = 0; i < TREND_GENERATIONS; i++) {
        double before_now = (double)profile->duration * (1 - trend_generation_end(i));
        trends->generation_ends[i] =
            ages_epoch_at(&history->ages, profile_sum(profile->time, -(int64_t)before_now));
    }
    for (size_t i = 0; i < history->tracks.spans.count; i++)
        trends->times[i] = profile_seconds_at(profile, history->tracks.spans.at[i].time.from);
}

struct stack_evidence *stack_trends_evidence(struct stack_trends *trends, uint32_t stack)
{
    uint32_t *slot = map_slot(&trends->by_stack, stack);
    if (*slot == 0) {
        *VECTOR_ADD(&trends->list) = (struct verdict){.stack = stack, .trend = TREND_UNKNOWN};
        *slot = (uint32_t)trends->list.count;
    }
    return &trends->list.at[*slot - 1].holding;
}

static bool gather(const struct stack_trends *trends, const struct verdict *verdict,
                   struct trend_evidence *evidence)
{
    const struct stack_evidence *holding = &verdict->holding;
    *evidence = (struct trend_evidence){
        .life = profile_seconds_at(trends->profile, trends->profile->time),
        .count = trends->history->tracks.spans.count,
        .times = trends->times,
        .live = (float)holding->live, /* rounded as the floors are */
        .blocks = holding->blocks,
        .variance = holding->variance,
        .freed = holding->freed,
    };
    memcpy(evidence->born, holding->born, sizeof evidence->born);
    return stack_history_read(&trends->history->tracks, verdict->stack, evidence);
}

static int64_t whole(double number)
{
    return number > 0 ? llround(MIN(number, 1e18)) : 0;
}

static struct candidate candidate_for(const struct stack_trends *trends, uint32_t first,
                                      const struct trend_evidence *evidence,
                                      struct trend_verdict judged)
{
    struct finding finding = {
        .has_stopped = judged.has_stopped,
        .steps = judged.steps,
        .life = trends->profile->duration,
        .since = whole(judged.since * 1e9),
        .until = whole(judged.until * 1e9),
        .gain = whole(judged.gain),
        .blocks = whole(evidence->blocks),
        .rate = judged.rate > 0 ? MIN(judged.rate, 1e17) : 0,
        .variance = MIN(evidence->variance, 1e50),
    };
    trend_levels(evidence, finding.levels);
    double live = 0;
    double largest = -1;
    for (uint32_t at = first; at != 0; at = trends->list.at[at - 1].next) {
        const struct verdict *member = &trends->list.at[at - 1];
        live += member->holding.live;
        finding.stack = member->holding.live > largest ? member->stack : finding.stack;
        largest = MAX(largest, member->holding.live);
    }
    finding.live = whole(live);
    return (struct candidate){finding, first, judged.by_doubling};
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
    gather(trends, &trends->list.at[first - 1], &sum);
    for (uint32_t at = trends->list.at[first - 1].next; at != 0;
         at = trends->list.at[at - 1].next) {
        struct trend_evidence evidence;
        gather(trends, &trends->list.at[at - 1], &evidence);
        trend_add(&sum, &evidence);
    }
    struct trend_verdict judged = trend_judge(&sum);
    set_trend(trends, first, judged.trend, judged.trend != TREND_GROWING);
    if (judged.trend == TREND_GROWING || judged.has_stopped)
        *VECTOR_ADD(candidates) = candidate_for(trends, first, &sum, judged);
}

/* A leak may be spread over many stacks of one site, as in an interpreter, with too little in each.
 * So those that could be part of one are judged again together. */
static void judge_all(struct stack_trends *trends, candidate_list *candidates)
{
    struct map group_of_origin = {0};
    VECTOR(uint32_t) groups = {0};
    for (uint32_t index = 0; index < trends->list.count; index++) {
        struct verdict *verdict = &trends->list.at[index];
        struct trend_evidence evidence;
        if (verdict->holding.live == 0 || !gather(trends, verdict, &evidence))
            continue;
        struct trend_verdict judged = trend_judge(&evidence);
        verdict->trend = judged.trend;
        if (judged.trend == TREND_GROWING || judged.has_stopped) {
            *VECTOR_ADD(candidates) = candidate_for(trends, index + 1, &evidence, judged);
        } else if (judged.trend == TREND_UNKNOWN ||
                   (judged.trend == TREND_STEADY && !judged.has_fallen &&
                    evidence.freed < evidence.live)) {
            uint32_t *group =
                map_slot(&group_of_origin, history_origin_of(trends->history, verdict->stack));
            if (*group == 0 || groups.count == 0) {
                *VECTOR_ADD(&groups) = 0;
                *group = (uint32_t)groups.count;
            }
            verdict->next = groups.at[*group - 1];
            groups.at[*group - 1] = index + 1;
        }
    }
    for (size_t i = 0; i < groups.count; i++)
        if (trends->list.at[groups.at[i] - 1].next != 0)
            judge_group(trends, groups.at[i], candidates);
    free(groups.at);
    map_free(&group_of_origin);
}

/* A table's array doubles as its entries come. If those have stopped since, so may it have. */
static bool may_be_full(const candidate_list *candidates, const struct finding *array)
{
    for (size_t i = 0; i < candidates->count; i++) {
        const struct finding *other = &candidates->at[i].finding;
        if (other->has_stopped && other->blocks >= array->live / LARGEST_SLOT &&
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
    candidate_list candidates = {0};
    judge_all(trends, &candidates);
    for (size_t i = 0; i < candidates.count; i++) {
        const struct candidate *candidate = &candidates.at[i];
        if (candidate->by_doubling && may_be_full(&candidates, &candidate->finding))
            set_trend(trends, candidate->first, TREND_UNKNOWN, false);
        else
            *VECTOR_ADD(&profile->findings) = candidate->finding;
    }
    free(candidates.at);
    if (profile->findings.count <= MOST_FINDINGS)
        return;
    qsort(profile->findings.at, profile->findings.count, sizeof(struct finding), worst_first);
    if (!profile->findings.at[MOST_FINDINGS].has_stopped)
        profile_comment(
            profile,
            "findings: rates are of the %d stacks that grow fastest; the label trend is on all",
            MOST_FINDINGS);
    profile->findings.count = MOST_FINDINGS;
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
