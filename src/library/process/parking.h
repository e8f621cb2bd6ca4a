/* Holds the host's other threads still while it waits for its final profile. Without us they would
 * be gone by then; left to run, they would meet destroyed objects, or act after _exit. */
#pragma once

/* The caller must have all signals blocked, and must leave SIGNAL_SETXID blocked for good. */
void parking_begin(void);

/* The threads go on a little later, in case the rest of the exit needs a lock that one holds. */
void parking_end(void);
