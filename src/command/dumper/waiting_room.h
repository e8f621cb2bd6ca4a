/* Holds the ledgers of deferred children for a moment, unserved. Most turn out brief, and then cost
 * the dumper no session. For the loop thread. See library/process/brief_child.h. */
#pragma once

#include "command/dumper/tree_config.h"
#include "common/base/os.h"

#include <stdint.h>
#include <sys/types.h>

/* No doorbell is kept for these ledgers, so they are looked at this often. */
#define WAITING_ROOM_GAP MILLISECOND

/* `serve` gets each ledger that needs a session, parents first. It must not close it. */
void waiting_room_init(const struct tree_config *config, void (*serve)(int ledger, pid_t pid));

/* Takes over the descriptor of any ledger that a host has sent. */
void waiting_room_enter(int ledger, pid_t pid);

/* Returns when to call it again, or OS_FOREVER if the room is empty. */
uint64_t waiting_room_tend(void);

/* Whether a brief child has just passed, so that more are likely to. */
bool waiting_room_is_busy(uint64_t now);

size_t waiting_room_count(void);

/* Call it before looking for a host, as that may be waiting here. */
void waiting_room_empty(void);
