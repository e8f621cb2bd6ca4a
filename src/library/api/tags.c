#include "library/api/tags.h"

#include "library/api/label_sets.h"
#include "library/record/host.h"
#include "library/record/tally.h"

enum { DEEPEST = 64 };

static void apply(struct tags *tags)
{
    uint32_t labels = scopes_join(tags->pushed, tags->root);
    tags->labels = labels != 0 ? labels : tags->root != 0 ? tags->root : tags->pushed;
    threads_relabel();
}

void tags_push(const char *key, const char *value)
{
    struct tags *tags = &local.tags;
    bool too_deep = tags->ignored != 0 || tags->depth == DEEPEST;
    uint32_t pushed = too_deep ? scopes_overflow()
                               : scopes_join(tags->pushed, scopes_label(SCOPE_TAG, key, value));
    if (pushed == 0) {
        tags->ignored++;
        return;
    }
    tags->depth++;
    tags->pushed = pushed;
    apply(tags);
}

void tags_pop(void)
{
    struct tags *tags = &local.tags;
    if (tags->ignored != 0) {
        tags->ignored--;
    } else if (tags->depth != 0) {
        tags->depth--;
        tags->pushed = scopes_at(tags->pushed)->outer;
        apply(tags);
    }
}

void tags_enter_root(const char *name, struct registers caller)
{
    struct tags *tags = &local.tags;
    if (tags->root_depth++ != 0)
        return;
    tags->root = scopes_label(SCOPE_ROOT, NULL, name);
    apply(tags);
    tally_event(SITE_ENTRIES, 0, caller);
}

void tags_leave_root(void)
{
    struct tags *tags = &local.tags;
    if (tags->root_depth != 0 && --tags->root_depth == 0) {
        tags->root = 0;
        apply(tags);
    }
}
