#include "library/link/handover.h"

#include "common/protocol/handover.h"
#include "common/protocol/marker.h"
#include "library/host/ledger.h"
#include "library/host/settings.h"
#include "library/host/warn.h"
#include "library/link/dumper_spawn.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

enum { MAX_TRIES = 200, ALREADY_WARNED = -EALREADY };

static bool started_dumper;

static long new_socket(void)
{
    return OS_CALL(socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

/* Once a dumper has ended, any user can bind its socket's name. */
static bool is_trusted(long connection)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return OS_CALL(getsockopt, connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           (peer.uid == 0 || peer.uid == OS_CALL(geteuid) || peer.uid == OS_CALL(getuid));
}

long handover_connect(void)
{
    long connection = new_socket();
    if (connection < 0)
        return connection;
    struct tree_address address = tree_address(settings_tree()->socket);
    long result = OS_CALL(connect, connection, &address.name, address.size);
    if (result == 0 && is_trusted(connection))
        return connection;
    OS_CALL(close, connection);
    return result == 0 ? -EPERM : result;
}

static long deliver(int ledger)
{
    long connection = handover_connect();
    if (connection < 0)
        return connection;
    struct handover handover = {settings_tree()->secret};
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
    OS_CALL(close, connection);
    return MIN(sent, 0);
}

/* The ledger waits in the socket, so the host need not wait for the dumper to load. */
static long deliver_to_new_dumper(int ledger)
{
    long listener = new_socket();
    if (listener < 0)
        return listener;
    struct tree_address address = tree_address(settings_tree()->socket);
    long result = OS_CALL(bind, listener, &address.name, address.size);
    if (result == 0)
        result = OS_CALL(listen, listener, SOMAXCONN);
    if (result == 0)
        result = deliver(ledger);
    if (result == 0 && !dumper_spawn((int)listener))
        result = ALREADY_WARNED;
    started_dumper = result == 0;
    OS_CALL(close, listener);
    return result;
}

static void map_marker(const struct ledger_header *header)
{
    const char *name = TEXT_OF(64, MARKER_PREFIX, TEXT_HEX(settings_tree()->socket), ":",
                               TEXT_HEX(header->key), header->is_root ? ":1" : ":0");
    long fd = OS_CALL(memfd_create, name, MFD_CLOEXEC);
    if (fd < 0)
        return;
    long page = OS_CALL(mmap, 0, OS_PAGE, PROT_NONE, MAP_SHARED, fd, 0);
    OS_CALL(close, fd);
    if (page >= 0) {
        OS_CALL(madvise, page, OS_PAGE, MADV_DONTFORK);
        OS_CALL(madvise, page, OS_PAGE, MADV_DONTDUMP);
    }
}

bool handover_ledger(int ledger)
{
    long result = -EAGAIN;
    for (unsigned tries = 0; tries < MAX_TRIES; tries++) {
        result = deliver(ledger);
        if (result == -EPERM)
            settings_tree()->socket = os_random();
        if (result == -EPERM || result == -ECONNREFUSED)
            result = deliver_to_new_dumper(ledger);
        /* These mean a dumper that is starting, ending or behind. */
        if (result != -EADDRINUSE && result != -EAGAIN && result != -EPIPE && result != -ECONNRESET)
            break;
        os_sleep(MILLISECOND);
    }
    if (result == 0)
        map_marker(host_mapped_header());
    else if (result != ALREADY_WARNED)
        WARN_ONCE(WARNING_SETUP, "cannot reach the dumper, so ", settings->name,
                  " is not profiled: ", os_error_text(result));
    return result == 0;
}

bool handover_finds_no_dumper(void)
{
    long connection = handover_connect();
    if (connection >= 0)
        OS_CALL(close, connection);
    return connection == -ECONNREFUSED;
}

bool handover_started_dumper(void)
{
    return started_dumper;
}
