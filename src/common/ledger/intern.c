#include "common/ledger/intern.h"

/* Fills an empty link with a finished record, and returns what the link then holds. The loser of a
 * race keeps its record for the next empty link, or leaves it unused. */
static uint32_t link_in(_Atomic uint32_t *link, uint32_t record)
{
    uint32_t found = 0;
    return atomic_compare_exchange_strong(link, &found, record) ? record : found;
}

ALWAYS_INLINE uint32_t find_node(struct ledger *ledger, enum ledger_table_id table,
                                 _Atomic uint32_t *link, uint32_t parent, uint32_t key)
{
    uint32_t added = 0;
    for (uint64_t path = ((uint64_t)parent << 32 | key) * HASH_GOLDEN;; path <<= 1) {
        uint32_t index = ACQUIRE(link);
        if (index == 0) {
            if (added == 0) {
                added = ledger_append(ledger, table, 1);
                if (added == 0)
                    return 0;
                struct ledger_node *node = ledger_record(&ledger->view, table, added);
                node->parent = parent;
                RELEASE(&node->key, key);
            }
            index = link_in(link, added);
        }
        struct ledger_node *node = ledger_record(&ledger->view, table, index);
        if (LOAD(&node->key) == key && node->parent == parent)
            return index;
        link = &node->siblings[path >> 63];
    }
}

uint32_t intern_context(struct ledger *ledger, uint32_t parent, uint32_t frame)
{
    if (parent == 0)
        return 0;
    struct ledger_node *node = ledger_record(&ledger->view, LEDGER_CONTEXTS, parent);
    return find_node(ledger, LEDGER_CONTEXTS, &node->children, parent, frame);
}

static uint32_t add_text(struct ledger *ledger, const char *string, uint32_t length, uint32_t hash)
{
    uint32_t index = ledger_append(ledger, LEDGER_TEXTS, 2 + length / sizeof(struct ledger_text));
    if (index != 0) {
        struct ledger_text *text = ledger_record(&ledger->view, LEDGER_TEXTS, index);
        text->hash = hash;
        text->length = length;
        memcpy(text + 1, string, length);
    }
    return index;
}

uint32_t intern_text(struct ledger *ledger, const char *string)
{
    uint32_t length = (uint32_t)strnlen(string, LEDGER_MAX_TEXT);
    uint64_t path = hash_bytes(string, length);
    uint32_t hash = (uint32_t)path;
    uint32_t added = 0;
    for (_Atomic uint32_t *link = &ledger->view.header->text_trie;; path <<= 1) {
        uint32_t index = ACQUIRE(link);
        if (index == 0) {
            added = added != 0 ? added : add_text(ledger, string, length, hash);
            if (added == 0)
                return 0;
            index = link_in(link, added);
        }
        struct ledger_text *text = ledger_record(&ledger->view, LEDGER_TEXTS, index);
        if (text->hash == hash && text->length == length && memcmp(text + 1, string, length) == 0)
            return index;
        link = &text->siblings[path >> 63];
    }
}
