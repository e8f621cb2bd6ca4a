#include "dumper/labels.h"

enum { MOST_LABELS = 8 };

struct label_list {
    struct profile *profile;
    size_t count;
    struct label at[MOST_LABELS];
};

static void add_text(struct label_list *list, const char *key, const char *text)
{
    if (text != NULL && text[0] != '\0')
        list->at[list->count++] = (struct label){profile_text(list->profile, key),
                                                 profile_text(list->profile, text), 0, 0};
}

static void add_number(struct label_list *list, const char *key, uint64_t number, const char *unit)
{
    list->at[list->count++] = (struct label){profile_text(list->profile, key), 0, (int64_t)number,
                                             profile_text(list->profile, unit)};
}

static void add_mark(struct label_list *list, struct subject *subject, const struct scan_mark *mark)
{
    static const char *const reaches[] = {"lost", "indirect", "reachable"};
    add_text(list, "reach", reaches[mark->reach]);
    const struct ledger_site *site =
        reader_record(subject->reader, LEDGER_SITES, mark->holder_site);
    char *name = mark->holder == NULL && site != NULL
                     ? code_site_name(&subject->code, ACQUIRE(&site->context))
                     : NULL;
    add_text(list, "held_by", name != NULL ? name : mark->holder);
    free(name);
}

uint32_t labels_for(struct labels *labels, struct label_key key)
{
    uint32_t *slot = map_slot(&labels->by_key, hash_bytes(&key, sizeof key));
    if (*slot != 0)
        return *slot - 1;
    struct label_list list = {.profile = labels->profile};
    char name[LEDGER_LONGEST_TEXT + 1];
    add_text(&list, "thread", reader_text(labels->subject->reader, key.thread, name));
    if (key.size_class != 0)
        add_number(&list, "bytes", size_class_floor(key.size_class), "bytes");
    if (key.age_class != 0)
        add_number(&list, "age", ages_seconds(key.age_class), "seconds");
    add_text(&list, "trend", profile_trend_name(key.trend));
    if (key.mark != 0)
        add_mark(&list, labels->subject, &labels->scan->marks.at[key.mark - 1]);
    *slot = profile_labels(labels->profile, list.at, list.count) + 1;
    return *slot - 1;
}

void labels_free(struct labels *labels)
{
    map_free(&labels->by_key);
}
