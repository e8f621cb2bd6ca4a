#include "command/dumper/dumper.h"

#include "command/dumper/connection.h"
#include "command/dumper/control_request.h"
#include "command/dumper/host_loop.h"
#include "command/util/file.h"
#include "command/util/memory.h"
#include "command/util/threads.h"
#include "common/base/os.h"
#include "common/protocol/handover.h"
#include "common/protocol/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    HEARTBEAT_MILLISECONDS = 1000,
    LINGER_MILLISECONDS = 100, /* for the program that the last host has executed */
    RETRY_MILLISECONDS = 100,
};

struct connection {
    struct connection *next;
    int socket;
    struct ledger_header *header; /* NULL until the ledger is in */
};

static struct {
    struct tree_config config;
    int bell;             /* wakes the main thread */
    pthread_mutex_t lock; /* for the rest; no other is taken under it */
    struct connection *connections;
    bool expects_successor;
} dumper = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void ring(void)
{
    eventfd_write(dumper.bell, 1);
}

static void set_header(struct connection *connection, struct ledger_header *header)
{
    pthread_mutex_lock(&dumper.lock);
    connection->header = header;
    pthread_mutex_unlock(&dumper.lock);
}

/* Only a host says whether another is to come. */
static void drop(struct connection *connection, bool was_host, bool executed)
{
    pthread_mutex_lock(&dumper.lock);
    struct connection **link = &dumper.connections;
    while (*link != connection)
        link = &(*link)->next;
    *link = connection->next;
    dumper.expects_successor = was_host ? executed : dumper.expects_successor;
    pthread_mutex_unlock(&dumper.lock);
    free(connection);
    ring();
}

static void *attend(void *argument)
{
    struct connection *connection = argument;
    struct arrival arrival;
    enum arrival_kind kind = connection_receive(connection->socket, &dumper.config, &arrival);
    if (kind == ARRIVAL_REQUEST)
        control_request_answer(connection->socket, &dumper.config, arrival.request);
    close(connection->socket);
    bool executed = false;
    if (kind == ARRIVAL_LEDGER) {
        set_header(connection, arrival.reader.view.header);
        executed = serve_host(&dumper.config, &arrival.reader, arrival.pid);
        set_header(connection, NULL);
        connection_close_ledger(&arrival);
    }
    drop(connection, kind == ARRIVAL_LEDGER, executed);
    return NULL;
}

static void start_thread(int socket)
{
    struct connection *connection = NEW(struct connection, 1);
    pthread_mutex_lock(&dumper.lock);
    *connection = (struct connection){.next = dumper.connections, .socket = socket};
    dumper.connections = connection;
    pthread_mutex_unlock(&dumper.lock);

    if (!threads_detach(attend, connection)) {
        connection_refuse(socket, &dumper.config);
        close(socket);
        drop(connection, false, false);
    }
}

static void accept_all(int listener)
{
    for (int socket; (socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;)
        start_thread(socket);
    /* Out of descriptors, the listener stays readable. */
    if (errno != EAGAIN && errno != EINVAL)
        os_sleep(RETRY_MILLISECONDS * MILLISECOND);
}

/* Shows waiting hosts that we are alive. Returns how long to sleep, with 0 for no hosts left. */
static int beat(void)
{
    pthread_mutex_lock(&dumper.lock);
    for (struct connection *at = dumper.connections; at != NULL; at = at->next)
        if (at->header != NULL)
            atomic_fetch_add(&at->header->heartbeat, 1);
    int time = LOAD(&dumper.config.busy) > 0 ? HEARTBEAT_MILLISECONDS : -1;
    if (dumper.connections == NULL) {
        time = dumper.expects_successor ? LINGER_MILLISECONDS : 0;
        dumper.expects_successor = false;
    }
    pthread_mutex_unlock(&dumper.lock);
    return time;
}

static void run(int listener)
{
    accept_all(listener);
    for (int time; (time = beat()) != 0 || listener >= 0;) {
        if (time == 0) {
            /* Later hosts are refused, and start another dumper. Those already in are ours. */
            shutdown(listener, SHUT_RD);
            accept_all(listener);
            close(listener);
            listener = -1;
            continue;
        }
        struct pollfd sources[] = {{listener, POLLIN, 0}, {dumper.bell, POLLIN, 0}};
        poll(sources, COUNT_OF(sources), time);
        if (sources[0].revents != 0)
            accept_all(listener);
        eventfd_read(dumper.bell, &(eventfd_t){0});
    }
}

static void lift_limit(unsigned resource)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(resource, &limit);
    }
}

static void detach(void)
{
    /* A service manager signals the whole group, and the final profiles come after that. Faults
     * kill a process even if it blocks them. */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    file_survive_shrinking();
    static const unsigned limits[] = {RLIMIT_NOFILE, RLIMIT_FSIZE, RLIMIT_AS, RLIMIT_DATA,
                                      RLIMIT_CPU};
    for (size_t i = 0; i < COUNT_OF(limits); i++)
        lift_limit(limits[i]);
    for (int fd = 0; fd < HANDOVER_LISTENER_FD; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            open("/", O_RDONLY);
    OS_CALL(chdir, "/");
    /* Each further arena would reserve 64 MiB of an address space that may be limited. */
    mallopt(M_ARENA_MAX, 1);
}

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
    if (secret == NULL || !listening) {
        fputs("heapledger: only libheapledger.so can start the dumper\n", stderr);
        return 2;
    }
    detach();
    dumper.config.secret = strtoull(secret, NULL, 16);
    dumper.config.socket = socket_name(HANDOVER_LISTENER_FD);
    dumper.config.folder = folder;
    dumper.config.ledger_folder = getenv(HANDOVER_LEDGERS_VARIABLE);
    dumper.config.cgroup = getenv(HANDOVER_CGROUP_VARIABLE);
    dumper.config.listen = getenv(HANDOVER_LISTEN_VARIABLE);
    dumper.config.on_busy = ring;
    STORE(&dumper.config.told_of_failure, getenv(HANDOVER_TOLD_VARIABLE) != NULL);
    dumper.bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (dumper.bell < 0)
        return 2;
    run(HANDOVER_LISTENER_FD);
    return 0;
}
