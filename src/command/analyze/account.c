#include "command/analyze/account.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static const char *const NAMES[FIGURES] = {
    [FIGURE_LIVE] = "live blocks",
    [FIGURE_OVERHEAD] = "allocator rounding and headers",
    [FIGURE_FREE] = "free but resident",
    [FIGURE_UNRECORDED] = "heap that is free or not recorded",
    [FIGURE_MAPPINGS] = "the program's own mappings",
    [FIGURE_STACKS] = "stacks",
    [FIGURE_STATIC_DATA] = "static data",
    [FIGURE_FILES] = "files: code and mapped data",
    [FIGURE_HEAPLEDGER] = "heapledger itself",
    [FIGURE_EMPTY_PAGES] = "pages that hold no block",
    [FIGURE_PINNED] = "mostly empty pages, pinned by a few blocks",
    [FIGURE_GAPS] = "gaps in fuller pages",
    [FIGURE_UNTOUCHED] = "live but not resident: never touched, or swapped out",
    [FIGURE_SWAPPED] = "swapped out",
    [FIGURE_LAZY] = "resident, but the kernel may take it back (MADV_FREE)",
    [FIGURE_ALLOCATOR_ALLOCATED] = "in use by the allocator's own count, with its caches",
    [FIGURE_ALLOCATOR_FREE] = "free by the allocator's own count",
    [FIGURE_ALLOCATOR_METADATA] = "metadata by the allocator's own count",
    [FIGURE_ALLOCATOR_RESIDENT] = "resident at most, by the allocator's own count",
};

static account_rows *list_for(struct account *account, enum figure_id figure)
{
    int64_t bytes = account->figures.of[figure];
    if (NAMES[figure] == NULL || bytes < 0)
        return NULL;
    if (figure < FIGURE_PARTS)
        return &account->rows;
    if (figure <= FIGURE_GAPS)
        return &account->free_rows;
    return bytes > 0 || figure == FIGURE_UNTOUCHED ? &account->other_rows : NULL;
}

static const char *why_none(const struct profile *profile)
{
    const char *trigger = profile_find_comment(profile, "trigger");
    if (trigger != NULL && strcmp(trigger, "recovered") == 0)
        return "a recovered profile has no figures of resident memory, though the last one that "
               "the process wrote does";
    for (size_t i = 0; i < profile->comments.count; i++) {
        const char *comment = profile_string(profile, profile->comments.at[i]);
        const char *model = profile_comment_value(comment, "unmeasured");
        const char *reason = model != NULL ? profile_comment_value(model, "resident") : NULL;
        if (reason != NULL)
            return reason;
    }
    if (profile_find_comment(profile, "resident") != NULL)
        return "its figures of resident memory are damaged";
    return "it has no figures of resident memory; only heapledger's profile of one process has "
           "them";
}

static const char *comment_or(const struct profile *profile, const char *key, const char *fallback)
{
    const char *value = profile_find_comment(profile, key);
    return value != NULL ? value : fallback;
}

/* The estimate's variance is at most the true bytes times the period. The estimate itself may be
 * far too low, so all that could be live stands in for them. */
static void add_error(struct account *account, const struct profile *profile)
{
    double heap = 0;
    for (enum figure_id figure = FIGURE_LIVE; figure <= FIGURE_UNRECORDED; figure++)
        heap += (double)MAX(account->figures.of[figure], 0);
    account->error = (int64_t)fmin(1.96 * sqrt(heap * (double)MAX(profile->period, 0)), 1e18);
    snprintf(account->error_note, sizeof account->error_note,
             "The heap's parts are estimates from samples, and each may be off by %.1f%% of the "
             "resident size.",
             account_share(account, account->error));
    *VECTOR_ADD(&account->notes) = account->error_note;
}

const char *account_read(struct account *account, const struct profile *profile)
{
    *account = (struct account){.allocator = comment_or(profile, "allocator", "unknown"),
                                .program = comment_or(profile, "name", "")};
    if (!figures_read(&account->figures, profile))
        return why_none(profile);
    const int64_t *of = account->figures.of;
    bool sampled = of[FIGURE_ESTIMATED] > 0;
    account->unexplained = account->rss = of[FIGURE_RSS];
    for (enum figure_id figure = 0; figure < FIGURES; figure++) {
        account_rows *rows = list_for(account, figure);
        bool of_blocks = figure <= FIGURE_UNRECORDED || figure == FIGURE_UNTOUCHED;
        if (rows != NULL)
            *VECTOR_ADD(rows) = (struct account_row){figures_key(figure), NAMES[figure], of[figure],
                                                     sampled && of_blocks};
        account->unexplained -= rows == &account->rows ? of[figure] : 0;
    }
    *VECTOR_ADD(&account->rows) =
        (struct account_row){"unexplained", "unexplained", account->unexplained, sampled};
    if (sampled)
        add_error(account, profile);
    double now = (double)profile_total(profile, profile_find_type(profile, "inuse_space"));
    if (of[FIGURE_AGE] >= 0 &&
        fabs(now - (double)(of[FIGURE_LIVE] + of[FIGURE_UNTOUCHED])) > (double)account->rss / 10)
        *VECTOR_ADD(&account->notes) = "The live heap has changed much since this was measured. "
                                       "heapledger report shows it as of the profile.";
    for (size_t i = 0; i < profile->comments.count; i++) {
        const char *note =
            profile_comment_value(profile_string(profile, profile->comments.at[i]), FIGURES_NOTE);
        if (note != NULL)
            *VECTOR_ADD(&account->notes) = note;
    }
    return NULL;
}

void account_free(struct account *account)
{
    free(account->rows.at);
    free(account->free_rows.at);
    free(account->other_rows.at);
    free(account->notes.at);
}
