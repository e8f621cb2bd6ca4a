#include "command/control/message.h"

#include "command/proc/process.h"
#include "command/util/file.h"

#include <errno.h>
#include <stdalign.h>
#include <stdint.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

int message_send(int socket, const void *bytes, size_t size, int fd)
{
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)(uintptr_t)bytes, size},
                             .msg_iovlen = 1};
    if (fd >= 0) {
        message.msg_control = control;
        message.msg_controllen = sizeof control;
        *(struct cmsghdr *)control = (struct cmsghdr){CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
        memcpy(control + CMSG_LEN(0), &fd, sizeof fd);
    }
    return sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT) < 0 ? -errno : 0;
}

ssize_t message_receive(int socket, void *bytes, size_t room, int *fd)
{
    /* CMSG_SPACE would add padding, in which the kernel could deliver a second descriptor. */
    alignas(struct cmsghdr) char control[CMSG_LEN(sizeof *fd)];
    struct msghdr message = {
        .msg_iov = &(struct iovec){bytes, room},
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = sizeof control,
    };
    *fd = -1;
    ssize_t size;
    do
        size = recvmsg(socket, &message, MSG_CMSG_CLOEXEC | MSG_TRUNC);
    while (size < 0 && errno == EINTR);
    if (size < 0)
        return -errno;
    const struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    if (rights != NULL && rights->cmsg_type == SCM_RIGHTS && rights->cmsg_len == sizeof control)
        memcpy(fd, control + CMSG_LEN(0), sizeof *fd);
    return size;
}

void message_set_timeout(int socket, long seconds)
{
    struct timeval timeout = {.tv_sec = seconds};
    setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
}

struct ucred message_peer(int socket)
{
    struct ucred peer = {0, (uid_t)-1, (gid_t)-1};
    socklen_t size = sizeof peer;
    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    return peer;
}

bool message_peer_is_trusted(int socket, pid_t host)
{
    uid_t user = message_peer(socket).uid;
    struct process process;
    return user == 0 || user == geteuid() ||
           (process_read(host, &process) && user == process.owner);
}

/* In a user namespace, every user that it does not map goes by one id. */
static bool may_be_unmapped(uid_t user)
{
    char text[64];
    char *at = text;
    if (file_read_start(text, sizeof text, "/proc/sys/kernel/overflowuid") > 0 &&
        strtoul(text, NULL, 10) != user)
        return false;
    file_read_start(text, sizeof text, "/proc/self/uid_map");
    strtoul(at, &at, 10);
    strtoul(at, &at, 10);
    return strtoul(at, NULL, 10) != UINT32_MAX;
}

bool message_peer_is_owner(int socket, pid_t host)
{
    uid_t user = message_peer(socket).uid;
    struct process process;
    return user == 0 ||
           (process_read(host, &process) && user == process.owner && !may_be_unmapped(user));
}
