#include "command/dumper/dumper.h"

#include "command/dumper/connection.h"
#include "command/dumper/guest.h"
#include "command/dumper/host_loop.h"
#include "command/dumper/host_table.h"
#include "command/dumper/profile_folder.h"
#include "command/util/file.h"
#include "command/util/terminal.h"
#include "command/util/threads.h"
#include "common/protocol/handover.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    HEARTBEAT_MILLISECONDS = 1000,
    EXEC_WAIT_MILLISECONDS = 100, /* for the program that the last host has executed to connect */
    ACCEPT_RETRY_MILLISECONDS = 100,
};

static struct tree_config config;
static _Atomic unsigned connection_threads; /* only the main thread adds to it */
static _Atomic bool last_host_executed;

static void serve(int socket, bool has_thread)
{
    struct reader reader;
    pid_t pid;
    bool is_host = connection_handle(socket, &config, has_thread, &reader, &pid);
    close(socket);
    if (is_host) {
        int ledger = reader.fd;
        atomic_store(&last_host_executed, host_loop_run(&config, &reader, pid));
        reader_close(&reader);
        close(ledger);
    }
    atomic_fetch_sub(&connection_threads, 1);
    eventfd_write(config.wake_fd, 1);
}

static void *run_connection_thread(void *socket)
{
    serve((int)(intptr_t)socket, true);
    return NULL;
}

static void accept_all(int listener)
{
    for (int socket; (socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
        atomic_fetch_add(&connection_threads, 1);
        if (!threads_detach(run_connection_thread, (void *)(intptr_t)socket))
            serve(socket, false);
    }
    /* When descriptors run out, the listener stays readable, and the caller would spin. */
    if (errno != EAGAIN && errno != EINVAL)
        os_sleep(ACCEPT_RETRY_MILLISECONDS * MILLISECOND);
}

/* How long to wait for a new connection, as for poll. It is 0 when the dumper's work is done. */
static int next_timeout(void)
{
    if (atomic_load(&connection_threads) == 0)
        return atomic_exchange(&last_host_executed, false) ? EXEC_WAIT_MILLISECONDS : 0;
    return LOAD(&config.awake_threads) > 0 ? HEARTBEAT_MILLISECONDS : -1;
}

static void run_until_no_host_is_left(int listener)
{
    accept_all(listener);
    for (int timeout; (timeout = next_timeout()) != 0 || listener >= 0;) {
        if (timeout == 0) {
            /* A host that connects from now on is refused, and starts another dumper. Those that
             * are already in the backlog must still be served. */
            shutdown(listener, SHUT_RD);
            accept_all(listener);
            close(listener);
            listener = -1;
            continue;
        }
        host_table_send_heartbeats();
        struct pollfd sources[] = {{listener, POLLIN, 0}, {config.wake_fd, POLLIN, 0}};
        poll(sources, COUNT_OF(sources), timeout);
        if (sources[0].revents != 0)
            accept_all(listener);
        eventfd_read(config.wake_fd, &(eventfd_t){0});
    }
}

/* Returns the number from which tree_address made the listener's name. */
static uint64_t socket_name(int listener)
{
    struct sockaddr_un name = {0};
    getsockname(listener, (struct sockaddr *)&name, &(socklen_t){sizeof name - 1});
    const char *dash = strchr(name.sun_path + 1, '-');
    return dash != NULL ? strtoull(dash + 1, NULL, 16) : 0;
}

int dumper_main(const char *folder)
{
    const char *secret = getenv(HANDOVER_SECRET_VARIABLE);
    int listening = 0;
    socklen_t size = sizeof listening;
    getsockopt(HANDOVER_LISTENER_FD, SOL_SOCKET, SO_ACCEPTCONN, &listening, &size);
    if (secret == NULL || !listening)
        return terminal_complain("only libheapledger.so can start the dumper");
    guest_settle();
    config = (struct tree_config){
        .folder = folder,
        .ledger_folder = getenv(HANDOVER_LEDGERS_VARIABLE),
        .cgroup = getenv(HANDOVER_CGROUP_VARIABLE),
        .listen = getenv(HANDOVER_LISTEN_VARIABLE),
        .token_file = getenv(HANDOVER_TOKEN_VARIABLE),
        .socket = socket_name(HANDOVER_LISTENER_FD),
        .secret = strtoull(secret, NULL, 16),
        .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .warned_of_dump_error = getenv(HANDOVER_WARNED_VARIABLE) != NULL,
    };
    if (config.wake_fd < 0)
        return STATUS_BAD_INPUT;
    profile_folder_serve(folder, config.secret);
    run_until_no_host_is_left(HANDOVER_LISTENER_FD);
    return 0;
}
