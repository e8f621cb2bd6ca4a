#include "dumper/intake.h"

#include "control/message.h"
#include "dumper/custody.h"
#include "dumper/presence.h"
#include "ledger/handover.h"
#include "util/file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { PATIENCE_SECONDS = 5 };

/* It must be no file that the host could have us write or delete for it. Only a memfd has seals. */
static bool is_acceptable(int fd, const struct service *service)
{
    int seals = fcntl(fd, F_GET_SEALS);
    char *path = custody_path_in(fd, service->ledger_folder);
    bool known = path != NULL || (seals >= 0 && (seals & F_SEAL_SHRINK));
    free(path);
    return known && (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDWR;
}

static void refuse(int fd)
{
    struct reader reader;
    if (reader_open(&reader, fd) == NULL) {
        presence_refuse(reader.view.header);
        reader_close(&reader);
    }
}

static bool open_ledger(int sent, const struct service *service, struct reader *reader)
{
    if (!is_acceptable(sent, service))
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

enum arrival_kind intake_receive(int socket, const struct service *service, struct arrival *arrival)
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
    bool opened = size == sizeof message.handover && message.handover.secret == service->secret &&
                  open_ledger(sent, service, &arrival->reader);
    close(sent);
    if (!opened)
        return ARRIVAL_NOTHING;
    /* The kernel's word is 0 for a host outside our PID namespace. */
    pid_t pid = message_peer(socket).pid;
    arrival->pid = pid != 0 ? pid : (pid_t)(arrival->reader.view.header->pid & INT32_MAX);
    return ARRIVAL_LEDGER;
}

void intake_close_ledger(struct arrival *arrival)
{
    int ledger = arrival->reader.fd;
    reader_close(&arrival->reader);
    close(ledger);
}

void intake_refuse(int socket, const struct service *service)
{
    struct arrival arrival;
    if (intake_receive(socket, service, &arrival) == ARRIVAL_LEDGER) {
        presence_refuse(arrival.reader.view.header);
        intake_close_ledger(&arrival);
    }
}
