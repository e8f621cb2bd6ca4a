/* A pin is an epoch at which the heap stays readable: the running snapshot's, or that of a fork
 * whose child needs it. It shows the blocks that were born before it and not freed before it.
 *
 * Whoever adds a pin publishes it in the header's `pinned` before the epoch reaches it. So a thread
 * that has read an epoch sees all the pins up to that. The host adds the pins of forks, to
 * LEDGER_PINS, and the dumper releases them. */
#pragma once

#include "common/base/arena.h"
#include "common/ledger/ledger.h"

/* Names the pin of a fork. Epoch 0 means none. */
struct pin {
    uint32_t slot;
    uint32_t epoch;
};

/* The halves of the header's `pinned`, by their lowest bit. Each is 0 if there is no such pin. */
enum pinned_half { PINNED_BY_SNAPSHOT = 0, PINNED_BY_NEWEST_FORK = 32 };

ALWAYS_INLINE uint32_t pins_epoch(uint64_t pinned, enum pinned_half half)
{
    return (uint32_t)(pinned >> half);
}

/* Each half has one writer. */
static inline void pins_publish(struct ledger_header *header, enum pinned_half half, uint32_t epoch)
{
    uint64_t pinned = LOAD(&header->pinned);
    atomic_fetch_xor(&header->pinned, (uint64_t)(pins_epoch(pinned, half) ^ epoch) << half);
}

/* Whether some pin shows a block that is live now. */
ALWAYS_INLINE bool pins_show(const struct ledger_header *header, const struct ledger_cell *cell)
{
    uint64_t pinned = ACQUIRE(&header->pinned);
    return UNLIKELY(pinned != 0) &&
           LOAD(&cell->birth) < MAX(pins_epoch(pinned, PINNED_BY_SNAPSHOT),
                                    pins_epoch(pinned, PINNED_BY_NEWEST_FORK));
}

/* Tells the host that a pin has ended, and has its next hook sweep the retired cells. */
static inline void pins_announce_end(struct ledger_header *header)
{
    atomic_fetch_add(&header->pins_ended, 1);
    if (atomic_load(&header->retired_runs) != 0)
        atomic_fetch_add(&header->refresh_count, 1);
}

/* Drops one holder of a pin, whose slot is `record`. It needs no lock. */
void pins_release(struct ledger_header *header, struct ledger_pin *record, struct pin pin);

/* The rest is the host's list of the pins of forks, for a caller that holds LOCK_SWEEP. */
struct pins {
    struct ledger *ledger;
    struct arena *arena;
    struct pins_entry {
        struct pin pin;
        uint32_t shown; /* see struct ledger_pin; both epochs stay readable */
        uint32_t kept;  /* the retired cells that the latest sweep kept for it */
    } * entries;        /* `count` pins from the oldest on, and then spare slots */
    unsigned bits;      /* of the array's size */
    uint32_t count;
    uint32_t slots;
};

/* Pins the present. Fails if there is no room, or if forks have used up their share of epochs. */
struct pin pins_add(struct pins *pins);

/* See blocks_move_pin. */
void pins_move_newest(struct pins *pins, struct pin pin, bool (*confirm)(void));

/* Adds a holder to the newest pin, and returns that. Fails if there is none. */
struct pin pins_share_newest(struct pins *pins);

/* Forgets the pins that have no holder, and returns how many cells were kept for them. */
uint64_t pins_forget_released(struct pins *pins, bool keep_newest);

/* The oldest pin that shows a block with this birth and death, or NULL. */
struct pins_entry *pins_find(const struct pins *pins, uint32_t birth, uint32_t death);
