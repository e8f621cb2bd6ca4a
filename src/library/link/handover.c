#include "library/link/handover.h"

#include "common/base/os.h"
#include "common/protocol/handover.h"
#include "library/link/dumper_spawn.h"
#include "library/record/host.h"
#include "library/record/warn.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

enum { MOST_TRIES = 200, ALREADY_WARNED = -EALREADY };

static long new_socket(void)
{
    return OS_CALL(socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

/* Once a dumper has ended, anyone can take its name. */
static bool is_trusted(long connection)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return OS_CALL(getsockopt, connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           (peer.uid == 0 || peer.uid == OS_CALL(geteuid) || peer.uid == OS_CALL(getuid));
}

static long send_ledger(long connection, const struct tree *tree, int ledger)
{
    struct handover handover = {tree->secret};
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof ledger)] = {0};
    struct msghdr message = {
        .msg_iov = &(struct iovec){&handover, sizeof handover},
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = sizeof control,
    };
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    *rights = (struct cmsghdr){CMSG_LEN(sizeof ledger), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &ledger, sizeof ledger);
    long sent = OS_CALL(sendmsg, connection, &message, MSG_NOSIGNAL);
    return MIN(sent, 0);
}

long handover_connect(const struct tree *tree)
{
    long connection = new_socket();
    if (connection < 0)
        return connection;
    struct tree_address address = tree_address(tree->socket);
    long result = OS_CALL(connect, connection, &address.name, address.size);
    if (result == 0 && is_trusted(connection))
        return connection;
    OS_CALL(close, connection);
    return result == 0 ? -EPERM : result;
}

static long deliver(const struct tree *tree, int ledger)
{
    long connection = handover_connect(tree);
    if (connection < 0)
        return connection;
    long result = send_ledger(connection, tree, ledger);
    OS_CALL(close, connection);
    return result;
}

/* The ledger waits in the socket, so the host need not wait for the dumper to load. */
static long deliver_to_new_dumper(const struct tree *tree, int ledger)
{
    long listener = new_socket();
    if (listener < 0)
        return listener;
    struct tree_address address = tree_address(tree->socket);
    long result = OS_CALL(bind, listener, &address.name, address.size);
    if (result == 0)
        result = OS_CALL(listen, listener, SOMAXCONN);
    if (result == 0)
        result = deliver(tree, ledger);
    if (result == 0 && !spawn_dumper(tree, (int)listener))
        result = ALREADY_WARNED;
    OS_CALL(close, listener);
    return result;
}

bool handover_ledger(struct tree *tree, int ledger)
{
    long result = -EAGAIN;
    for (unsigned tries = 0; tries < MOST_TRIES; tries++) {
        result = deliver(tree, ledger);
        if (result == -EPERM)
            tree->socket = os_random();
        if (result == -EPERM || result == -ECONNREFUSED)
            result = deliver_to_new_dumper(tree, ledger);
        /* These mean a dumper that is starting, ending or behind. */
        if (result != -EADDRINUSE && result != -EAGAIN && result != -EPIPE && result != -ECONNRESET)
            break;
        os_sleep(MILLISECOND);
    }
    if (result < 0 && result != ALREADY_WARNED)
        WARN_ONCE(WARNING_SETUP, "cannot reach the dumper, so ", host.name,
                  " is not profiled: ", os_error_text(result));
    return result == 0;
}

bool handover_finds_no_dumper(const struct tree *tree)
{
    long connection = handover_connect(tree);
    if (connection >= 0)
        OS_CALL(close, connection);
    return connection == -ECONNREFUSED;
}
