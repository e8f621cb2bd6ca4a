#include "command/dumper/http_child.h"

#include "command/dumper/host_table.h"
#include "command/util/listen_socket.h"
#include "command/util/threads.h"
#include "common/protocol/handover.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LONGEST_FAULT = 256 };

struct server {
    pid_t pid; /* 0: none */
    int link;
};

/* The roster's lock is taken under this one. */
static struct {
    pthread_mutex_t lock;
    const struct tree_config *config;
    unsigned hosts;
    struct server server;
    bool has_keeper;
    bool told;
} web = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void tell(const char *cause)
{
    char *notice = memory_format("cannot serve HTTP on %s for now, but profiling goes on: %s",
                                 web.config->listen, cause);
    if (!web.told)
        host_table_tell(notice);
    web.told = true;
    free(notice);
}

static int spawn(int listener, int link, pid_t *pid)
{
    const char *folders = getenv("LD_LIBRARY_PATH");
    char *environment[] = {
        memory_format(HANDOVER_SECRET_VARIABLE "=%" PRIx64, web.config->secret),
        memory_format(HTTP_CHILD_SOCKET_VARIABLE "=%" PRIx64, web.config->socket),
        folders != NULL ? memory_format("LD_LIBRARY_PATH=%s", folders) : NULL,
        NULL,
    };
    /* A copy, as the link may be where the listener goes. */
    int copy = fcntl(link, F_DUPFD_CLOEXEC, HTTP_CHILD_LINK_FD + 1);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int error = posix_spawn_file_actions_adddup2(&actions, listener, HTTP_CHILD_LISTENER_FD);
    if (error == 0)
        error = posix_spawn_file_actions_adddup2(&actions, copy, HTTP_CHILD_LINK_FD);
    if (error == 0)
        error = posix_spawn_file_actions_addclosefrom_np(&actions, HTTP_CHILD_LINK_FD + 1);
    if (error == 0)
        error = posix_spawn(pid, "/proc/self/exe", &actions, NULL,
                            (char *[]){(char[]){"heapledger"}, (char[]){"listener"}, NULL},
                            environment);
    posix_spawn_file_actions_destroy(&actions);
    if (copy >= 0)
        close(copy);
    for (size_t i = 0; i < COUNT_OF(environment); i++)
        free(environment[i]);
    return -error;
}

static void start(void)
{
    union listen_address address;
    int listener =
        listen_address_parse(web.config->listen, &address) ? listen_socket_open(&address) : -EINVAL;
    int ends[2];
    int error = listener < 0                                                       ? listener
                : socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0 ? -errno
                                                                                   : 0;
    if (error == 0) {
        pid_t pid = 0;
        error = spawn(listener, ends[1], &pid);
        close(ends[1]);
        if (error == 0)
            web.server = (struct server){pid, ends[0]};
        else
            close(ends[0]);
    }
    if (listener >= 0)
        close(listener);
    if (error < 0)
        tell(os_error_text(error));
}

static void stop(void)
{
    if (web.server.pid == 0)
        return;
    kill(web.server.pid, SIGKILL);
    waitpid(web.server.pid, NULL, 0);
    close(web.server.link);
    web.server.pid = 0;
}

static void check_server(void)
{
    char fault[LONGEST_FAULT] = "";
    ssize_t size = recv(web.server.link, fault, sizeof fault - 1, MSG_DONTWAIT);
    if (size > 0)
        tell(fault);
    if (size >= 0)
        stop();
}

/* Tries again while the port is busy, and replaces a server that has died. */
static void *keep(void *unused)
{
    (void)unused;
    for (;;) {
        os_sleep(SECOND);
        pthread_mutex_lock(&web.lock);
        if (web.server.pid != 0)
            check_server();
        if (web.server.pid == 0 && web.hosts > 0)
            start();
        pthread_mutex_unlock(&web.lock);
    }
    return NULL;
}

void http_child_attach(const struct tree_config *config)
{
    if (config->listen == NULL)
        return;
    pthread_mutex_lock(&web.lock);
    web.config = config;
    if (web.hosts++ == 0 && web.server.pid == 0)
        start();
    web.has_keeper = web.has_keeper || threads_detach(keep, NULL);
    pthread_mutex_unlock(&web.lock);
}

void http_child_detach(const struct tree_config *config, bool has_successor)
{
    if (config->listen == NULL)
        return;
    pthread_mutex_lock(&web.lock);
    if (--web.hosts == 0 && !has_successor)
        stop();
    pthread_mutex_unlock(&web.lock);
}
