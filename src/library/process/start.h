/* Starts the profile of a process: at its first allocation, in our constructor, or after a fork,
 * whichever comes first. */
#pragma once

/* Starts this process unless it has started, or the calling thread is inside a hook. Never
 * allocates; keeps errno. Hooks call hooks_start instead. */
void process_start(void);
