#include "command/dumper/connection.h"

#include "command/control/message.h"
#include "command/dumper/ledger_file_lock.h"
#include "command/dumper/liveness.h"
#include "command/util/file.h"
#include "common/protocol/handover.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { PATIENCE_SECONDS = 5 };

/* It must be no file that the host could have us write or delete for it. Only a memfd has seals. */
static bool is_acceptable(int fd, const struct tree_config *config)
{
    int seals = fcntl(fd, F_GET_SEALS);
    char *path = ledger_file_path_in(fd, config->ledger_folder);
    bool known = path != NULL || (seals >= 0 && (seals & F_SEAL_SHRINK));
    free(path);
    return known && (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDWR;
}

static void refuse(int fd)
{
    struct reader reader;
    if (reader_open(&reader, fd) == NULL) {
        liveness_refuse(reader.view.header);
        reader_close(&reader);
    }
}

static bool open_ledger(int sent, const struct tree_config *config, struct reader *reader)
{
    if (!is_acceptable(sent, config))
        return false;
    int own = file_reopen(sent, O_RDWR);
    if (own < 0) {
        refuse(sent);
        return false;
    }
    if (reader_open(reader, own) == NULL)
        return true;
    close(own);
    return false;
}

enum arrival_kind connection_receive(int socket, const struct tree_config *config,
                                     struct arrival *arrival)
{
    union {
        struct handover handover;
        struct control_request request;
    } message = {0};
    int sent;
    message_set_patience(socket, PATIENCE_SECONDS);
    ssize_t size = message_receive(socket, &message, sizeof message, &sent);
    if (sent < 0) {
        arrival->request = message.request;
        return size >= (ssize_t)sizeof message.request ? ARRIVAL_REQUEST : ARRIVAL_NOTHING;
    }
    bool opened = size == sizeof message.handover && message.handover.secret == config->secret &&
                  open_ledger(sent, config, &arrival->reader);
    close(sent);
    if (!opened)
        return ARRIVAL_NOTHING;
    /* The kernel's word is 0 for a host outside our PID namespace. */
    pid_t pid = message_peer(socket).pid;
    arrival->pid = pid != 0 ? pid : (pid_t)(arrival->reader.view.header->pid & INT32_MAX);
    return ARRIVAL_LEDGER;
}

void connection_close_ledger(struct arrival *arrival)
{
    int ledger = arrival->reader.fd;
    reader_close(&arrival->reader);
    close(ledger);
}

void connection_refuse(int socket, const struct tree_config *config)
{
    struct arrival arrival;
    if (connection_receive(socket, config, &arrival) == ARRIVAL_LEDGER) {
        liveness_refuse(arrival.reader.view.header);
        connection_close_ledger(&arrival);
    }
}
