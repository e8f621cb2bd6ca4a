#include "library/api/label_sets.h"

#include "common/base/os.h"
#include "library/record/host.h"

#include <string.h>

enum {
    MOST_SCOPES = 1 << 16,
    RESERVED_SCOPES = MOST_SCOPES / 8, /* for those with SCOPES_OTHER */
    SLOTS = 2 * MOST_SCOPES,
    TEXT_ROOM = 16 << 20,
    OWN_KEYS = 2,
};

struct key {
    _Atomic uint64_t hash;
    _Atomic uint32_t values;
};

struct record {
    struct scope scope;
    uint64_t identity; /* what it is found by */
    uint32_t other;    /* of a single label: the same key with SCOPES_OTHER */
};

/* A fork may come in the middle of a change, so each is published by its last store. */
struct scopes {
    _Atomic uint32_t count;
    uint32_t text_used;
    struct key keys[OWN_KEYS + SCOPES_MOST_KEYS];
    struct record records[MOST_SCOPES];
    _Atomic uint32_t slots[SLOTS];
    char texts[TEXT_ROOM];
};

const struct scope *scopes_at(uint32_t scope)
{
    static const struct scope empty = {.text = ""};
    return scope != 0 ? &LOAD(&host.scopes)->records[scope].scope : &empty;
}

static _Atomic uint32_t *slot_of(struct scopes *scopes, uint64_t identity)
{
    for (uint64_t at = identity >> 32;; at++) {
        _Atomic uint32_t *slot = &scopes->slots[at % SLOTS];
        uint32_t index = ACQUIRE(slot);
        if (index == 0 || scopes->records[index].identity == identity)
            return slot;
    }
}

static uint32_t find(uint64_t identity)
{
    struct scopes *scopes = ACQUIRE(&host.scopes);
    uint32_t index = scopes != NULL ? ACQUIRE(slot_of(scopes, identity)) : 0;
    /* Another thread may just have filled the empty slot. */
    return index != 0 && scopes->records[index].identity == identity ? index : 0;
}

static uint32_t overflow(uint32_t result)
{
    if (gate.header != NULL)
        atomic_fetch_add(&gate.header->overflows, 1);
    return result;
}

uint32_t scopes_overflow(void)
{
    return overflow(0);
}

/* NULL if there is no memory; `unlock` must follow either way. */
static struct scopes *lock(uint64_t *mask)
{
    *mask = os_block_signals();
    lock_take(&gate.scopes, LOCK_LABELS);
    if (LOAD(&host.scopes) == NULL)
        RELEASE(&host.scopes, os_map_inherited(sizeof(struct scopes)));
    return LOAD(&host.scopes);
}

static void unlock(uint64_t mask)
{
    lock_release(&gate.scopes);
    os_restore_signals(mask);
}

static bool has_room(struct scopes *scopes, bool is_other)
{
    return LOAD(&scopes->count) + 1 < MOST_SCOPES - (is_other ? 0U : RESERVED_SCOPES) &&
           scopes->text_used < TEXT_ROOM - (is_other ? LEDGER_LONGEST_TEXT : TEXT_ROOM / 8U);
}

static struct text next_text(struct scopes *scopes)
{
    return text_in(scopes->texts + scopes->text_used, LEDGER_LONGEST_TEXT);
}

static uint32_t add(struct scopes *scopes, struct text text, struct record record)
{
    if (text.cut)
        return 0;
    scopes->text_used += (uint32_t)text.length + 1;
    uint32_t index = atomic_fetch_add(&scopes->count, 1) + 1;
    record.scope.text = text.start;
    record.scope.hash = hash_bytes(text.start, text.length);
    scopes->records[index] = record;
    RELEASE(slot_of(scopes, record.identity), index);
    return index;
}

/* Its place, or the free one where it would go; or NULL. */
static struct key *key_of(struct scopes *scopes, enum scope_key kind, uint64_t hash)
{
    if (kind != SCOPE_TAG)
        return &scopes->keys[kind - SCOPE_ROOT];
    for (struct key *key = scopes->keys + OWN_KEYS; key != scopes->keys + COUNT_OF(scopes->keys);
         key++)
        if (LOAD(&key->hash) == hash || LOAD(&key->hash) == 0)
            return key;
    return NULL;
}

struct label_name {
    enum scope_key kind;
    const char *key;
    size_t key_length;
    uint64_t key_hash; /* also the identity of the key with SCOPES_OTHER */
};

static uint32_t add_label(struct scopes *scopes, const struct label_name *name, const char *value,
                          size_t length, struct record record)
{
    struct text text = next_text(scopes);
    text_add(&text, name->kind != SCOPE_TAG ? LABEL_OWN : "");
    text_add_escaped(&text, name->key, name->key_length);
    text_add(&text, "\t");
    text_add_escaped(&text, value, length);
    text_add(&text, "\n");
    return add(scopes, text, record);
}

static uint32_t admit_label(struct scopes *scopes, const struct label_name *name, const char *value,
                            size_t length, uint64_t identity)
{
    struct key *key = key_of(scopes, name->kind, name->key_hash);
    uint32_t other = find(name->key_hash);
    if (key != NULL && other == 0 && has_room(scopes, true)) {
        STORE(&key->hash, name->key_hash);
        other = add_label(scopes, name, SCOPES_OTHER, strlen(SCOPES_OTHER),
                          (struct record){.identity = name->key_hash});
    }
    uint32_t found = find(identity);
    if (found != 0)
        return found;
    if (key == NULL || other == 0 || LOAD(&key->values) >= SCOPES_MOST_VALUES ||
        !has_room(scopes, false))
        return overflow(other);
    return add_label(scopes, name, value, length,
                     (struct record){.scope.ordinal = atomic_fetch_add(&key->values, 1) + 1,
                                     .identity = identity,
                                     .other = other});
}

/* A tag with a new value for every request ends up here, so this takes no lock. */
static bool is_past_limit(const struct label_name *name)
{
    struct scopes *scopes = ACQUIRE(&host.scopes);
    const struct key *key = scopes != NULL ? key_of(scopes, name->kind, name->key_hash) : NULL;
    return scopes != NULL && (key == NULL || LOAD(&key->values) >= SCOPES_MOST_VALUES);
}

uint32_t scopes_label(enum scope_key kind, const char *key, const char *value)
{
    key = kind == SCOPE_ROOT              ? "root"
          : kind == SCOPE_POOL            ? "pool"
          : key != NULL && key[0] != '\0' ? key
                                          : "tag";
    value = value != NULL && value[0] != '\0' ? value : "[empty]";
    struct label_name name = {kind, key, text_fitting(key, SCOPES_LONGEST_KEY), 0};
    name.key_hash = hash_step(hash_bytes(key, name.key_length), kind) | 1;
    size_t length = text_fitting(value, SCOPES_LONGEST_VALUE);
    uint64_t identity = hash_step(name.key_hash, hash_bytes(value, length));
    uint32_t label = find(identity);
    if (LIKELY(label != 0))
        return label;
    if (is_past_limit(&name) && find(identity) == 0)
        return overflow(find(name.key_hash));
    uint64_t mask;
    struct scopes *scopes = lock(&mask);
    label = scopes != NULL ? admit_label(scopes, &name, value, length, identity) : overflow(0);
    unlock(mask);
    return label;
}

static uint32_t add_joined(struct scopes *scopes, uint32_t outer, uint32_t label, uint64_t identity)
{
    const char *line = scopes->records[label].scope.text;
    size_t key_size = strcspn(line, "\t") + 1;
    struct text text = next_text(scopes);
    for (const char *at = scopes->records[outer].scope.text; *at != '\0';) {
        size_t length = strcspn(at, "\n") + 1;
        if (strncmp(at, line, key_size) != 0)
            text_add_bytes(&text, at, length);
        at += length;
    }
    text_add(&text, line);
    return add(scopes, text, (struct record){.scope.outer = outer, .identity = identity});
}

static uint32_t join(uint32_t outer, uint32_t label)
{
    uint64_t identity = hash_word((uint64_t)outer << 32 | label);
    uint32_t joined = find(identity);
    bool is_other = scopes_at(label)->ordinal == 0;
    if (LIKELY(joined != 0) ||
        LOAD(&LOAD(&host.scopes)->count) + 1 >= MOST_SCOPES - (is_other ? 0U : RESERVED_SCOPES))
        return joined;
    uint64_t mask;
    struct scopes *scopes = lock(&mask);
    if ((joined = find(identity)) == 0 && has_room(scopes, is_other))
        joined = add_joined(scopes, outer, label, identity);
    unlock(mask);
    return joined;
}

uint32_t scopes_join(uint32_t outer, uint32_t label)
{
    if (outer == 0 || label == 0)
        return label;
    uint32_t joined = join(outer, label);
    if (LIKELY(joined != 0))
        return joined;
    uint32_t other = LOAD(&host.scopes)->records[label].other;
    return overflow(other != 0 ? join(outer, other) : 0);
}
