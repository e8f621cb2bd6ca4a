/* The one message of a new connection to the dumper, a host's ledger or a command's request, and
 * the replies to a request. Anyone can connect, so all of it is checked. Nothing here blocks. */
#pragma once

#include "command/dumper/host_table.h"
#include "command/dumper/tree_config.h"
#include "command/profile/profile.h"
#include "common/protocol/control.h"

struct host_request {
    STAILQ_ENTRY(host_request) link;
    struct control_request message;
    int socket;
    uint64_t reassured; /* when it was last told to wait, on the monotonic clock */
    bool is_answered;
    char *text;             /* the new file's path, an error, or NULL */
    struct profile profile; /* zeroed unless the request yields one */
};

/* What a connection has brought that needs more work. */
struct delivery {
    int ledger;                   /* a descriptor, which the caller closes; or -1 */
    pid_t pid;                    /* of its sender; 0 if that is outside our PID namespace */
    struct host_request *request; /* or NULL */
    struct host_table_entry *host;
};

/* For the loop thread. Returns false if no message has come yet. Otherwise the socket, which must
 * not block, is closed or belongs to the request. */
bool connection_receive(int socket, const struct tree_config *config, struct delivery *delivery);

/* With MUTEX_LOOP: tells a command once a second that the dumper is alive. It takes NULL. */
void connection_keep_waiting(struct host_request *request);

/* For a worker: sends the final reply, with the request's profile or text. */
void connection_answer(struct host_request *request, enum control_outcome outcome);

/* With MUTEX_LOOP: frees a request. If it had no answer, that is that the host has ended. */
void connection_close(struct host_request *request);
