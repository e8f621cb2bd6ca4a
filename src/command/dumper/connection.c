#include "command/dumper/connection.h"

#include "command/control/message.h"
#include "command/dumper/ledger_file.h"
#include "command/dumper/liveness.h"
#include "command/util/file.h"
#include "common/protocol/handover.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { TIMEOUT_SECONDS = 5 };

/* The dumper may have more rights than the host, which must not get it to write or delete just any
 * file. So it accepts only a memfd (nothing else has seals) or a file in the ledger folder. */
static bool is_acceptable(int fd, const struct tree_config *config)
{
    int seals = fcntl(fd, F_GET_SEALS);
    char *path = ledger_file_path_in(fd, config->ledger_folder);
    bool known = path != NULL || (seals >= 0 && (seals & F_SEAL_SHRINK));
    free(path);
    return known && (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDWR;
}

static bool open_ledger(int sent, const struct tree_config *config, struct reader *reader)
{
    if (!is_acceptable(sent, config))
        return false;
    int own = file_reopen(sent, O_RDWR);
    if (own < 0) {
        if (reader_open(reader, sent) == NULL) {
            liveness_refuse(reader->view.header);
            reader_close(reader);
        }
        return false;
    }
    if (reader_open(reader, own) == NULL)
        return true;
    close(own);
    return false;
}

enum connection_kind connection_receive(int socket, const struct tree_config *config,
                                        struct connection_message *message)
{
    union {
        struct handover handover;
        struct control_request request;
    } received = {0};
    int sent;
    message_set_timeout(socket, TIMEOUT_SECONDS);
    ssize_t size = message_receive(socket, &received, sizeof received, &sent);
    if (sent < 0) {
        message->request = received.request;
        return size >= (ssize_t)sizeof received.request ? CONNECTION_REQUEST : CONNECTION_INVALID;
    }
    bool opened = size == sizeof received.handover && received.handover.secret == config->secret &&
                  open_ledger(sent, config, &message->reader);
    close(sent);
    if (!opened)
        return CONNECTION_INVALID;
    /* The kernel gives 0 for a host outside our PID namespace; only then is the ledger believed. */
    pid_t pid = message_peer(socket).pid;
    message->pid = pid != 0 ? pid : (pid_t)(message->reader.view.header->pid & INT32_MAX);
    return CONNECTION_HANDOVER;
}

void connection_close_ledger(struct connection_message *message)
{
    int ledger = message->reader.fd;
    reader_close(&message->reader);
    close(ledger);
}

void connection_refuse(int socket, const struct tree_config *config)
{
    struct connection_message message;
    if (connection_receive(socket, config, &message) == CONNECTION_HANDOVER) {
        liveness_refuse(message.reader.view.header);
        connection_close_ledger(&message);
    }
}
