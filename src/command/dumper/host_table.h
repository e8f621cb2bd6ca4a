/* The hosts that the dumper is serving, each with a queue of requests for its host thread. The
 * functions take MUTEX_HOST_TABLE themselves. */
#pragma once

#include "command/profile/profile.h"
#include "common/ledger/format.h"
#include "common/protocol/control.h"

#include <sys/queue.h>
#include <sys/types.h>

/* A command's request. The thread that submits it must not touch it until it is finished. */
struct host_request {
    STAILQ_ENTRY(host_request) link;
    struct control_request message;
    enum control_outcome outcome; /* CONTROL_WORKING until it is finished */
    char *text;                   /* the new file's path, an error, or NULL */
    struct profile profile;       /* zeroed unless the request yields one */
};

struct host_table_entry {
    TAILQ_ENTRY(host_table_entry) link;
    struct ledger_header *header;
    uint64_t key;
    pid_t pid;
    STAILQ_HEAD(, host_request) requests;
    bool is_closed;
};

/* For the host thread, in this order. Closing answers all waiting and later requests with
 * CONTROL_ENDED. */
void host_table_add(struct host_table_entry *entry, struct ledger_header *header, pid_t pid);
void host_table_close(struct host_table_entry *entry);
void host_table_remove(struct host_table_entry *entry);

/* For the host thread, which takes the oldest request (or NULL), and must then finish it. */
struct host_request *host_table_take_request(struct host_table_entry *entry);
void host_table_finish(struct host_request *request, enum control_outcome outcome);

/* Returns the process id of the host with this key, or 0. It waits up to a second, as a host that
 * has just handed its ledger over may not be in the table yet. */
pid_t host_table_find(uint64_t key);

/* Queues a request. The second waits up to a second, and returns whether it is finished. */
void host_table_submit(struct host_request *request);
bool host_table_wait(struct host_request *request);

/* The keys of the hosts that take requests, oldest first. The caller frees them. */
uint64_t *host_table_keys(size_t *count);

/* Shows the hosts that are waiting at exit that the dumper is alive. */
void host_table_send_heartbeats(void);

/* The dumper has no standard error, so this leaves a warning in a host's ledger, and the host
 * prints it at its next allocation or at exit. It is dropped if the host has yet to print an
 * earlier one. For a warning about the whole tree, `entry` is NULL, and the oldest host prints it.
 */
void host_table_warn(const struct host_table_entry *entry, const char *format, ...) PRINTF_LIKE(2);
