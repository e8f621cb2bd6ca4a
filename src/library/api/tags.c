#include "library/api/tags.h"

#include "library/record/hook_guard.h"
#include "library/record/label_sets.h"
#include "library/record/site_lookup.h"

enum { MAX_DEPTH = 64 };

static THREAD_LOCAL struct {
    uint32_t pushed; /* these two are sets of labels */
    uint32_t root;
    uint32_t ignored; /* pushes that found no room, and those inside them */
    uint32_t depth;
    uint32_t root_depth; /* only the outermost root counts */
} tags;

static void apply(void)
{
    uint32_t labels = label_sets_join(tags.pushed, tags.root);
    hook_guard_set_labels(labels != 0 ? labels : tags.root != 0 ? tags.root : tags.pushed);
}

void tags_push(const char *key, const char *value)
{
    uint32_t pushed = tags.ignored != 0 || tags.depth == MAX_DEPTH
                          ? label_sets_overflow(0)
                          : label_sets_join(tags.pushed, label_sets_single(LABEL_TAG, key, value));
    if (pushed == 0) {
        tags.ignored++;
        return;
    }
    tags.depth++;
    tags.pushed = pushed;
    apply();
}

void tags_pop(void)
{
    if (tags.ignored != 0) {
        tags.ignored--;
    } else if (tags.depth != 0) {
        tags.depth--;
        tags.pushed = label_sets_at(tags.pushed)->outer;
        apply();
    }
}

void tags_enter_root(const char *name, struct registers caller)
{
    if (tags.root_depth++ != 0)
        return;
    tags.root = label_sets_single(LABEL_ROOT, NULL, name);
    apply();
    site_count_event(SITE_ENTRIES, 0, caller);
}

void tags_leave_root(void)
{
    if (tags.root_depth != 0 && --tags.root_depth == 0) {
        tags.root = 0;
        apply();
    }
}

bool tags_are_in_root(void)
{
    return tags.root_depth != 0;
}
