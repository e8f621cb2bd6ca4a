/* Keeps our use of SIGPROF out of the host's way. The host sees the action that it had before,
 * never gets one of our signals from a wait, and has the signal back as soon as it wants it. */
#pragma once

void courtesy_hook(void);

/* Stops CPU samples for good, and says so. */
void courtesy_yield(void);
