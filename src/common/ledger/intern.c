#include "common/ledger/intern.h"

/* Fills an empty link with a finished record, and returns what the link then holds. The loser of a
 * race keeps its record for the next empty link, or leaves it unused. */
static uint32_t link_in(_Atomic uint32_t *link, uint32_t record)
{
    uint32_t found = 0;
    return atomic_compare_exchange_strong(link, &found, record) ? record : found;
}

static uint32_t add_text(struct ledger *ledger, const void *bytes, uint32_t length, uint32_t hash)
{
    uint32_t index = ledger_append(ledger, LEDGER_TEXTS, 2 + length / sizeof(struct ledger_text));
    if (index != 0) {
        struct ledger_text *text = ledger_record(&ledger->view, LEDGER_TEXTS, index);
        text->hash = hash;
        text->length = length;
        memcpy(text + 1, bytes, length);
    }
    return index;
}

static uint32_t intern_bytes(struct ledger *ledger, const void *bytes, uint32_t length)
{
    uint64_t path = hash_bytes(bytes, length);
    uint32_t hash = (uint32_t)path;
    uint32_t added = 0;
    for (_Atomic uint32_t *link = &ledger->view.header->text_trie;; path <<= 1) {
        uint32_t index = ACQUIRE(link);
        if (index == 0) {
            added = added != 0 ? added : add_text(ledger, bytes, length, hash);
            if (added == 0)
                return 0;
            index = link_in(link, added);
        }
        struct ledger_text *text = ledger_record(&ledger->view, LEDGER_TEXTS, index);
        if (text->hash == hash && text->length == length && memcmp(text + 1, bytes, length) == 0)
            return index;
        link = &text->siblings[path >> 63];
    }
}

uint32_t intern_text(struct ledger *ledger, const char *string)
{
    return intern_bytes(ledger, string, (uint32_t)strnlen(string, LEDGER_MAX_TEXT));
}

uint32_t intern_names(struct ledger *ledger, struct site_names names)
{
    return intern_bytes(ledger, &names, sizeof names);
}
