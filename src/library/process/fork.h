/* Gives each forked child a ledger of its own, at once. One made by a bare system call gets its
 * ledger at its first allocation. */
#pragma once

/* Call from the constructor. */
void forks_register(void);
