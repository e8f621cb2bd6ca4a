#include "common/ledger/pins.h"

enum { FIRST_ARRAY_BITS = 8, MAX_PINS = 65536 };

/* The epoch must never wrap. Forks may take it to 2^30 at once, and to 2^31 over four years. */
enum { CREDIT = 1 << 30, CREDIT_PER_SECOND = 8 };

static struct ledger_pin *record_of(const struct pins *pins, struct pin pin)
{
    return ledger_record(&pins->ledger->view, LEDGER_PINS, pin.slot);
}

void pins_release(struct ledger_header *header, struct ledger_pin *record, struct pin pin)
{
    for (uint64_t word = LOAD(&record->word); word >> 32 == pin.epoch && (uint32_t)word != 0;) {
        if (!atomic_compare_exchange_weak(&record->word, &word, word - 1))
            continue;
        if ((uint32_t)word == 1)
            pins_announce_end(header);
        return;
    }
}

static bool has_credit(const struct ledger_header *header)
{
    uint32_t epoch = LOAD(&header->epoch);
    if (epoch < CREDIT)
        return true;
    uint64_t now = os_now(CLOCK_REALTIME);
    uint64_t earned = (now - MIN(now, header->started)) / SECOND * CREDIT_PER_SECOND;
    return epoch - CREDIT < MIN(earned, (uint64_t)CREDIT);
}

static bool add_slot(struct pins *pins)
{
    size_t size = pins->slots * sizeof *pins->entries;
    if (pins->entries == NULL || size >> pins->bits != 0) {
        unsigned bits = pins->entries == NULL ? FIRST_ARRAY_BITS : pins->bits + 1;
        struct pins_entry *entries =
            pins->slots < MAX_PINS ? arena_take_array(pins->arena, bits) : NULL;
        if (entries == NULL)
            return false;
        if (pins->entries != NULL) {
            memcpy(entries, pins->entries, size);
            arena_return_array(pins->arena, pins->entries, pins->bits);
        }
        pins->entries = entries;
        pins->bits = bits;
    }
    uint32_t slot = ledger_append(pins->ledger, LEDGER_PINS, 1);
    if (slot != 0)
        pins->entries[pins->slots++].pin.slot = slot;
    return slot != 0;
}

static uint32_t start_pinned_epoch(struct ledger_header *header)
{
    uint32_t epoch = atomic_load(&header->epoch);
    do
        pins_publish(header, PINNED_BY_NEWEST_FORK, epoch + 2);
    while (!atomic_compare_exchange_weak(&header->epoch, &epoch, epoch + 2));
    return epoch + 2;
}

struct pin pins_add(struct pins *pins)
{
    ASSERT(lock_is_held(LOCK_SWEEP));
    struct ledger_header *header = pins->ledger->view.header;
    if (!has_credit(header) || (pins->count == pins->slots && !add_slot(pins)))
        return (struct pin){0};
    struct pins_entry *entry = &pins->entries[pins->count++];
    uint32_t epoch = start_pinned_epoch(header);
    *entry = (struct pins_entry){.pin = {entry->pin.slot, epoch}, .shown = epoch};
    STORE(&record_of(pins, entry->pin)->shown, epoch);
    atomic_store(&record_of(pins, entry->pin)->word, (uint64_t)entry->pin.epoch << 32 | 1);
    return entry->pin;
}

static struct pin newest(const struct pins *pins)
{
    return pins->count != 0 ? pins->entries[pins->count - 1].pin : (struct pin){0};
}

void pins_move_newest(struct pins *pins, struct pin pin, bool (*confirm)(void))
{
    ASSERT(lock_is_held(LOCK_SWEEP));
    if (pin.epoch == 0 || newest(pins).epoch != pin.epoch ||
        (uint32_t)LOAD(&record_of(pins, pin)->word) != 1)
        return;
    uint32_t epoch = start_pinned_epoch(pins->ledger->view.header);
    pins->entries[pins->count - 1].shown = epoch;
    if (confirm())
        RELEASE(&record_of(pins, pin)->shown, epoch);
}

struct pin pins_share_newest(struct pins *pins)
{
    if (pins->count != 0)
        atomic_fetch_add(&record_of(pins, newest(pins))->word, 1);
    return newest(pins);
}

uint64_t pins_forget_released(struct pins *pins, bool keep_newest)
{
    ASSERT(lock_is_held(LOCK_SWEEP));
    uint64_t loosened = 0;
    uint32_t held = 0;
    for (uint32_t i = 0; i < pins->count; i++) {
        struct pins_entry entry = pins->entries[i];
        if ((uint32_t)ACQUIRE(&record_of(pins, entry.pin)->word) == 0 &&
            !(keep_newest && i == pins->count - 1)) {
            loosened += entry.kept;
            continue;
        }
        pins->entries[i] = pins->entries[held];
        pins->entries[held++] = entry;
    }
    pins->count = held;
    pins_publish(pins->ledger->view.header, PINNED_BY_NEWEST_FORK,
                 held != 0 ? pins->entries[held - 1].shown : 0);
    return loosened;
}

struct pins_entry *pins_find(const struct pins *pins, uint32_t birth, uint32_t death)
{
    uint32_t low = 0;
    for (uint32_t high = pins->count; low < high;) {
        uint32_t middle = (low + high) / 2;
        if (pins->entries[middle].shown <= birth)
            low = middle + 1;
        else
            high = middle;
    }
    return low < pins->count && pins->entries[low].pin.epoch <= death ? &pins->entries[low] : NULL;
}
