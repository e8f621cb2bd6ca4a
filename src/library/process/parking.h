/* Holds the host's other threads still during the exit wait. Without us they would be gone by then;
 * left to run, they would meet destroyed objects, or act after _exit. */
#pragma once

/* The caller must have all signals blocked, and keep PARKING_SIGNAL so. */
void parking_begin(void);

/* The threads go on a little later, in case the rest of the exit needs a lock that one holds. */
void parking_end(void);

/* glibc's signal for setuid, which a program cannot block or catch through glibc. */
enum { PARKING_SIGNAL = 33 };
