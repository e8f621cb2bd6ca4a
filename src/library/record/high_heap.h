/* Moves the heap of a program that is not position-independent to where that of any other lies.
 * Below 4 GiB, hashes, sizes and short strings equal the addresses of blocks, so that a scan takes
 * some lost blocks for reachable. */
#pragma once

/* Call it as the process starts. It does nothing if the program break is high or in use, or if the
 * kernel refuses. It may change errno. */
void high_heap_init(void);
