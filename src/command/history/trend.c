#include "command/history/trend.h"

#include <math.h>

/* Shares of the life. */
#define WARM_UP 0.1
#define STARTUP 0.2
#define SHORTEST_RUN 0.3
#define SHORTEST_STALL 0.12

/* Seconds: in a long life, a start-up is still short, and this much growth is no burst. */
#define LONGEST_STARTUP 300.0
#define LONGEST_BURST 600.0

#define NEARLY_ALL 0.95

enum { FEWEST_SPANS = 8, FEWEST_STEPS = 5, QUARTERS = 4, MOST_DOUBLING_BLOCKS = 4 };

/* The spans, and the present as one more. */
struct curve {
    const struct trend_evidence *evidence;
    size_t count;
    double times[TREND_MOST_SPANS + 1];
    double floors[TREND_MOST_SPANS + 1];
    double envelope[TREND_MOST_SPANS + 1];
};

double trend_generation_end(size_t generation)
{
    return WARM_UP + (1 - WARM_UP) * (double)generation / (double)QUARTERS;
}

void trend_add(struct trend_evidence *sum, const struct trend_evidence *more)
{
    for (size_t i = 0; i < more->count; i++)
        sum->floors[i] += more->floors[i];
    for (size_t i = 0; i < TREND_GENERATIONS; i++)
        sum->born[i] += more->born[i];
    sum->live += more->live;
    sum->blocks += more->blocks;
    sum->variance += more->variance;
    sum->freed += more->freed;
}

static void trace(struct curve *curve, const struct trend_evidence *evidence)
{
    *curve = (struct curve){.evidence = evidence, .count = evidence->count + 1};
    double least = evidence->live;
    for (size_t i = curve->count; i-- > 0;) {
        curve->times[i] = i < evidence->count ? evidence->times[i] : evidence->life;
        curve->floors[i] = i < evidence->count ? evidence->floors[i] : evidence->live;
        curve->envelope[i] = least = MIN(least, curve->floors[i]);
    }
}

static double level_at(const struct curve *curve, double time)
{
    size_t next = 0;
    while (next + 1 < curve->count && curve->times[next] < time)
        next++;
    double from = next > 0 ? curve->times[next - 1] : 0;
    double low = next > 0 ? curve->envelope[next - 1] : 0;
    double share =
        curve->times[next] > from ? MIN((time - from) / (curve->times[next] - from), 1) : 1;
    return low + (curve->envelope[next] - low) * share;
}

static bool rises_at(const struct curve *curve, size_t index)
{
    return index > 0 && curve->envelope[index] > curve->envelope[index - 1];
}

/* What the spans that begin between two times show. */
struct stretch {
    size_t spans;
    uint32_t steps;
    double first_step;
    double longest_wait; /* between two steps */
    double highest;
    double deepest_fall;
};

static struct stretch survey(const struct curve *curve, double from, double to)
{
    struct stretch stretch = {0};
    double last_step = 0;
    for (size_t i = 0; i < curve->count && curve->times[i] <= to; i++) {
        if (curve->times[i] < from)
            continue;
        stretch.spans++;
        stretch.highest = MAX(stretch.highest, curve->floors[i]);
        stretch.deepest_fall = MAX(stretch.deepest_fall, curve->floors[i] - curve->envelope[i]);
        if (!rises_at(curve, i))
            continue;
        if (stretch.steps++ == 0)
            stretch.first_step = curve->times[i - 1];
        else
            stretch.longest_wait = MAX(stretch.longest_wait, curve->times[i] - last_step);
        last_step = curve->times[i];
    }
    return stretch;
}

/* Whether each quarter of the last `length` seconds has its part of the gain. Blocks that will soon
 * be freed swell the last, so the mean is of the other three. */
static bool rises_evenly(const struct curve *curve, double length, double gains[QUARTERS],
                         double *mean)
{
    double start = curve->evidence->life - length;
    for (size_t i = 0; i < QUARTERS; i++)
        gains[i] = level_at(curve, start + length * (double)(i + 1) / (double)QUARTERS) -
                   level_at(curve, start + length * (double)i / (double)QUARTERS);
    *mean = (gains[0] + gains[1] + gains[2]) / 3;
    return *mean > 0 && MIN(MIN(gains[0], gains[1]), MIN(gains[2], gains[3])) >= *mean / 4;
}

/* Under a noisy level, growth still shows in that each quarter left about its gain behind. */
static bool ages_agree(const struct trend_evidence *evidence, double mean)
{
    for (size_t i = 1; i < QUARTERS; i++)
        if (evidence->born[i] < mean / 2 || evidence->born[i] > mean * 2)
            return false;
    return true;
}

static bool grows_over(const struct curve *curve, double length, bool is_whole,
                       struct trend_verdict *verdict)
{
    const struct trend_evidence *evidence = curve->evidence;
    double now = evidence->life;
    double start = now - length;
    double gains[QUARTERS];
    double mean;
    if (!rises_evenly(curve, length, gains, &mean))
        return false;
    struct stretch stretch = survey(curve, start, now);
    double rate = mean * (double)QUARTERS / length;
    double tail = length * MIN(MAX(4.0 / MAX(stretch.steps, 1U), 0.1), 0.25);
    bool enough = stretch.spans >= FEWEST_SPANS && stretch.steps >= FEWEST_STEPS &&
                  (double)QUARTERS * mean >= 3.5 * sqrt(evidence->variance);
    bool above_noise =
        3 * mean >= 2 * stretch.deepest_fall || (is_whole && ages_agree(evidence, mean));
    bool goes_on = evidence->live - level_at(curve, now - tail) >= rate * tail / 4;
    /* A cache that nears its limit slows down, and any short part of that looks more even. */
    bool keeps_pace = gains[3] >= gains[0] * (is_whole ? 0.2 : 0.5);
    /* The latest tooth of a saw only gets back to where earlier ones were. */
    bool is_new = is_whole || evidence->live - survey(curve, 0, start).highest >= mean;
    if (!(enough && above_noise && goes_on && keeps_pace && is_new))
        return false;
    /* Where it began within the first quarter, that one would lower the rate. */
    double since = MAX(start, stretch.first_step);
    double end = now - length / 16;
    verdict->rate = (level_at(curve, end) - level_at(curve, since)) / (end - since);
    verdict->since = since;
    verdict->until = now;
    verdict->gain =
        MIN(evidence->live - level_at(curve, since), verdict->rate * (now - since) * 1.05);
    verdict->steps = stretch.steps;
    return true;
}

static bool grows(const struct curve *curve, struct trend_verdict *verdict)
{
    double life = curve->evidence->life;
    double length = (1 - WARM_UP) * life;
    if (curve->evidence->live <= level_at(curve, life * 0.75))
        return false;
    for (bool is_whole = true; length >= MIN(SHORTEST_RUN * life, LONGEST_BURST);
         is_whole = false) {
        if (grows_over(curve, length, is_whole, verdict))
            return true;
        length *= 0.72;
    }
    return false;
}

static bool doubles(const struct curve *curve, struct trend_verdict *verdict)
{
    const struct trend_evidence *evidence = curve->evidence;
    size_t steps[3]; /* the latest first */
    size_t count = 0;
    for (size_t i = curve->count; i-- > 0 && count < COUNT_OF(steps);)
        if (rises_at(curve, i))
            steps[count++] = i;
    if (count < COUNT_OF(steps) || evidence->blocks > (double)MOST_DOUBLING_BLOCKS ||
        evidence->variance > evidence->live * evidence->live / 4)
        return false;
    const double *levels = curve->envelope;
    double last = curve->times[steps[0]];
    double wait = last - curve->times[steps[1]];
    double factor = levels[steps[0]] / levels[steps[1]];
    struct stretch before = survey(curve, 0, curve->times[steps[0] - 1]);
    bool geometric = factor >= 1.1 && levels[steps[1]] >= 1.1 * levels[steps[2]] &&
                     curve->times[steps[1]] - curve->times[steps[2]] >= wait / 4;
    if (!geometric || before.highest >= NEARLY_ALL * evidence->live ||
        last - before.first_step < SHORTEST_RUN * evidence->life ||
        evidence->life > last + 1.25 * wait * MIN(factor, 2.5))
        return false;
    /* The last wait is how long the step before it took to fill. */
    verdict->rate = (levels[steps[1]] - levels[steps[2]]) / wait;
    verdict->since = before.first_step;
    verdict->until = last;
    verdict->gain = evidence->live - level_at(curve, before.first_step);
    verdict->steps = before.steps + 1;
    return verdict->by_doubling = true;
}

static double time_of_level(const struct curve *curve, double level)
{
    size_t index = 0;
    while (index + 1 < curve->count && curve->envelope[index] < level)
        index++;
    return curve->times[index];
}

/* For a site that has never fallen far. */
static enum trend judge_plateau(const struct curve *curve, struct trend_verdict *verdict)
{
    const struct trend_evidence *evidence = curve->evidence;
    double life = evidence->life;
    double full = time_of_level(curve, 0.98 * evidence->live);
    struct stretch rise = survey(curve, 0, full);
    if (life - full < MAX(SHORTEST_STALL * life, 2 * rise.longest_wait))
        return TREND_UNKNOWN;
    if (rise.steps >= FEWEST_STEPS && full - rise.first_step >= STARTUP * life) {
        double gain = level_at(curve, full) - level_at(curve, rise.first_step);
        *verdict = (struct trend_verdict){.has_stopped = true,
                                          .since = rise.first_step,
                                          .until = full,
                                          .gain = gain,
                                          .rate = gain / (full - rise.first_step),
                                          .steps = rise.steps};
    }
    return TREND_STEADY;
}

static enum trend judge_rest(const struct curve *curve, struct trend_verdict *verdict)
{
    const struct trend_evidence *evidence = curve->evidence;
    double life = evidence->life;
    double error = 2 * sqrt(evidence->variance);
    if (evidence->live < error)
        return TREND_UNKNOWN;
    if (level_at(curve, MIN(STARTUP * life, LONGEST_STARTUP)) >= NEARLY_ALL * evidence->live &&
        evidence->born[0] + evidence->born[1] >= NEARLY_ALL * evidence->live)
        return TREND_STARTUP;
    if (!verdict->has_fallen && judge_plateau(curve, verdict) == TREND_STEADY)
        return TREND_STEADY;
    double gains[QUARTERS];
    double mean;
    bool may_grow =
        rises_evenly(curve, (1 - WARM_UP) * life, gains, &mean) && mean > evidence->live / 100;
    bool no_new_high =
        level_at(curve, 0.9 * life) * NEARLY_ALL <= survey(curve, 0, 0.75 * life).highest + error;
    return (verdict->has_fallen || evidence->freed >= evidence->live) && no_new_high && !may_grow
               ? TREND_STEADY
               : TREND_UNKNOWN;
}

struct trend_verdict trend_judge(const struct trend_evidence *evidence)
{
    struct trend_verdict verdict = {.trend = TREND_UNKNOWN};
    if (evidence->life < TREND_SHORTEST_LIFE || evidence->count < FEWEST_SPANS)
        return verdict;
    struct curve curve;
    trace(&curve, evidence);
    verdict.has_fallen =
        survey(&curve, 0, evidence->life).deepest_fall > (1 - NEARLY_ALL) * evidence->live;
    enum trend trend = grows(&curve, &verdict) || doubles(&curve, &verdict)
                           ? TREND_GROWING
                           : judge_rest(&curve, &verdict);
    verdict.trend = trend;
    return verdict;
}

void trend_levels(const struct trend_evidence *evidence, int64_t levels[FINDING_LEVELS])
{
    struct curve curve;
    trace(&curve, evidence);
    for (size_t i = 0; i < FINDING_LEVELS; i++)
        levels[i] = (int64_t)MIN(
            level_at(&curve, evidence->life * (double)(i + 1) / (double)FINDING_LEVELS), 1e18);
}
