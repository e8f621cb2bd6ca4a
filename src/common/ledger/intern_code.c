#include "common/ledger/intern_code.h"

#include <string.h>

uint32_t intern_frame(struct ledger *ledger, uint32_t module, uint64_t address)
{
    if ((module & ~FRAME_GUESS) == 0)
        return 0;
    /* The loser of a race keeps its record for the next empty link, or leaves it unused. */
    uint32_t added = 0;
    _Atomic uint32_t *link = &ledger->view.header->frame_trie;
    for (uint64_t path = ledger_frame_hash(module, address);; path <<= 1) {
        uint32_t index = ACQUIRE(link);
        if (index == 0 && added == 0) {
            added = ledger_append(ledger, LEDGER_FRAMES, 1);
            if (added == 0)
                return 0;
            struct ledger_frame *frame = ledger_record(&ledger->view, LEDGER_FRAMES, added);
            frame->address = address;
            RELEASE(&frame->module, module);
        }
        if (index == 0 && atomic_compare_exchange_strong(link, &index, added))
            return added;
        struct ledger_frame *frame = ledger_record(&ledger->view, LEDGER_FRAMES, index);
        if (frame->address == address && LOAD(&frame->module) == module)
            return index;
        link = &frame->siblings[path >> 63];
    }
}

uint32_t intern_module(struct ledger *ledger, const struct ledger_module *module,
                       enum module_kind kind)
{
    /* These fields and the path tell modules apart. */
    size_t size =
        offsetof(struct ledger_module, siblings) - offsetof(struct ledger_module, code_start);
    const char *fields = (const char *)module + offsetof(struct ledger_module, code_start);
    _Atomic uint32_t *link = &ledger->view.header->module_trie;
    uint64_t path = hash_step(hash_bytes(fields, size), module->path);
    for (uint32_t index; (index = LOAD(link)) != 0; path <<= 1) {
        struct ledger_module *known = ledger_record(&ledger->view, LEDGER_MODULES, index);
        if (LOAD(&known->kind) == kind && known->path == module->path &&
            memcmp((char *)known + offsetof(struct ledger_module, code_start), fields, size) == 0) {
            atomic_fetch_add(&known->loads, 1);
            return index;
        }
        link = &known->siblings[path >> 63];
    }
    uint32_t index = ledger_append(ledger, LEDGER_MODULES, 1);
    if (index != 0) {
        struct ledger_module *stored = ledger_record(&ledger->view, LEDGER_MODULES, index);
        memcpy(stored, module, sizeof *stored);
        STORE(&stored->loads, 1);
        RELEASE(&stored->kind, kind);
        STORE(link, index);
    }
    return index;
}
