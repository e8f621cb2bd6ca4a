/* Decides which host a worker serves next. Call it with MUTEX_LOOP, which guards its state.
 *
 * Work that somebody waits for starts as soon as a worker is free. Unasked work comes after it, one
 * job at a time, from one budget of CPU time. Within each of the two, the queues take turns, so a
 * host at work never waits behind thousands of idle ones, nor a request behind thousands of exits.
 * Slow jobs never get all the workers. */
#pragma once

#include "command/dumper/host_job.h"

/* The scheduler adds pidfds to `poller`, an epoll descriptor, with their host as the data.
 * Other threads call `notify` when scheduler_run has work. */
void scheduler_init(int poller, void (*notify)(void), uint64_t max_descriptors);

void scheduler_add(struct host *host, bool pid_is_ours);

/* Takes over a request, which is then sure to get its final reply. */
void scheduler_submit(struct host_table_entry *entry, struct host_request *request);

/* For a host whose pidfd has become readable. */
void scheduler_notice_death(struct host *host);

/* Gives each host a job in which it dumps if its cgroup is nearly full. */
void scheduler_notice_near_limit(void);

/* Call it when a symbol worker has answered. */
void scheduler_notice_names(void);

/* Starts all that can start. Returns when to call it again, on the monotonic clock. */
uint64_t scheduler_run(void);

/* Whether every worker hangs in its job. */
bool scheduler_is_stuck(uint64_t now);

size_t scheduler_host_count(void);

/* Whether the host that went last has executed another program. It says so only once. */
bool scheduler_take_last_executed(void);
