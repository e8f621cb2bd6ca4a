#include "dumper/intake.h"

#include "dumper/presence.h"
#include "ledger/handover.h"
#include "util/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { PATIENCE_SECONDS = 5 };

/* Returns the descriptor that came with the secret, or -1. */
static int receive(int socket, uint64_t secret)
{
    struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    struct handover handover = {0};
    int fd = -1;
    /* No padding, so that there is no room for a second descriptor. */
    alignas(struct cmsghdr) char control[CMSG_LEN(sizeof fd)];
    struct msghdr message = {
        .msg_iov = &(struct iovec){&handover, sizeof handover},
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = sizeof control,
    };
    ssize_t size;
    do
        size = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
    while (size < 0 && errno == EINTR);
    const struct cmsghdr *rights = size >= 0 ? CMSG_FIRSTHDR(&message) : NULL;
    if (rights != NULL && rights->cmsg_type == SCM_RIGHTS && rights->cmsg_len == sizeof control)
        memcpy(&fd, control + CMSG_LEN(0), sizeof fd);
    if (fd >= 0 && (size != sizeof handover || handover.secret != secret)) {
        close(fd);
        fd = -1;
    }
    return fd;
}

/* Only a memfd has seals. This one cannot shrink under us, and is no file that the host could have
 * us write for it. */
static bool is_sealed(int fd)
{
    int seals = fcntl(fd, F_GET_SEALS);
    return seals >= 0 && (seals & F_SEAL_SHRINK) && (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDWR;
}

static void refuse(int fd)
{
    struct reader reader;
    if (reader_open(&reader, fd) == NULL) {
        presence_refuse(reader.view.header);
        reader_close(&reader);
    }
}

bool intake_ledger(int socket, uint64_t secret, struct reader *reader, pid_t *pid)
{
    struct ucred peer = {0};
    socklen_t size = sizeof peer;
    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    int sent = receive(socket, secret);
    close(socket);
    if (sent < 0)
        return false;
    bool sealed = is_sealed(sent);
    int own = sealed ? file_reopen(sent, O_RDWR) : -1;
    if (sealed && own < 0)
        refuse(sent);
    close(sent);
    if (own < 0)
        return false;
    if (reader_open(reader, own) != NULL) {
        close(own);
        return false;
    }
    /* The kernel's word is 0 for a host outside our PID namespace. */
    *pid = peer.pid != 0 ? peer.pid : (pid_t)(reader->view.header->pid & INT32_MAX);
    return true;
}

void intake_refuse(int socket, uint64_t secret)
{
    struct reader reader;
    pid_t pid;
    if (intake_ledger(socket, secret, &reader, &pid)) {
        int ledger = reader.fd;
        presence_refuse(reader.view.header);
        reader_close(&reader);
        close(ledger);
    }
}
