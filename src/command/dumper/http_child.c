#include "command/dumper/http_child.h"

#include "command/dumper/host_table.h"
#include "command/dumper/mutex.h"
#include "command/proc/process.h"
#include "command/util/listen_socket.h"
#include "command/util/threads.h"
#include "common/base/assert.h"
#include "common/protocol/handover.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_ERROR_SIZE = 256 };

/* Guarded by MUTEX_HTTP_CHILD. */
static struct {
    const struct tree_config *config;
    unsigned hosts;
    pid_t pid; /* 0 if no child is running */
    int link;
    bool has_supervisor;
    bool has_warned;
} child;

static void warn_once(const char *cause)
{
    char *notice = memory_format("cannot serve HTTP on %s for now, but profiling goes on: %s",
                                 child.config->listen, cause);
    if (!child.has_warned)
        host_table_post_notice(notice);
    child.has_warned = true;
    free(notice);
}

static int spawn(int listener, int link, pid_t *pid)
{
    const char *folders = getenv("LD_LIBRARY_PATH");
    char *environment[] = {
        memory_format(HANDOVER_SECRET_VARIABLE "=%" PRIx64, child.config->secret),
        memory_format(HTTP_CHILD_SOCKET_VARIABLE "=%" PRIx64, child.config->socket),
        folders != NULL ? memory_format("LD_LIBRARY_PATH=%s", folders) : NULL,
        NULL,
    };
    /* The link is copied first, as its number may be the one that the listener is about to get. */
    int copy = fcntl(link, F_DUPFD_CLOEXEC, HTTP_CHILD_LINK_FD + 1);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int error = posix_spawn_file_actions_adddup2(&actions, listener, HTTP_CHILD_LISTENER_FD);
    if (error == 0)
        error = posix_spawn_file_actions_adddup2(&actions, copy, HTTP_CHILD_LINK_FD);
    if (error == 0)
        error = posix_spawn_file_actions_addclosefrom_np(&actions, HTTP_CHILD_LINK_FD + 1);
    if (error == 0)
        error = posix_spawn(pid, PROCESS_OWN_PROGRAM, &actions, NULL,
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
    ASSERT(mutex_is_held(MUTEX_HTTP_CHILD) && child.pid == 0);
    union listen_address address;
    int listener = listen_address_parse(child.config->listen, &address)
                       ? listen_socket_open(&address)
                       : -EINVAL;
    int ends[2];
    int error = listener < 0                                                       ? listener
                : socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0 ? -errno
                                                                                   : 0;
    if (error == 0) {
        error = spawn(listener, ends[1], &child.pid);
        close(ends[1]);
        child.link = ends[0];
        if (error != 0) {
            child.pid = 0;
            close(child.link);
        }
    }
    if (listener >= 0)
        close(listener);
    if (error < 0)
        warn_once(os_error_text(error));
}

static void stop(void)
{
    if (child.pid == 0)
        return;
    kill(child.pid, SIGKILL);
    waitpid(child.pid, NULL, 0);
    close(child.link);
    child.pid = 0;
}

static void reap_if_failed(void)
{
    char error[MAX_ERROR_SIZE] = "";
    ssize_t size = recv(child.link, error, sizeof error - 1, MSG_DONTWAIT);
    if (size > 0)
        warn_once(error);
    if (size >= 0)
        stop();
}

/* Tries again while the port is busy, and replaces a child that has died. */
static void *supervise(void *unused)
{
    (void)unused;
    for (;;) {
        os_sleep(SECOND);
        mutex_take(MUTEX_HTTP_CHILD);
        if (child.pid != 0)
            reap_if_failed();
        if (child.pid == 0 && child.hosts > 0)
            start();
        mutex_release(MUTEX_HTTP_CHILD);
    }
    return NULL;
}

void http_child_add_host(const struct tree_config *config)
{
    if (config->listen == NULL)
        return;
    mutex_take(MUTEX_HTTP_CHILD);
    child.config = config;
    if (child.hosts++ == 0 && child.pid == 0)
        start();
    child.has_supervisor = child.has_supervisor || threads_detach(supervise, NULL);
    mutex_release(MUTEX_HTTP_CHILD);
}

void http_child_remove_host(const struct tree_config *config, bool executed)
{
    if (config->listen == NULL)
        return;
    mutex_take(MUTEX_HTTP_CHILD);
    ASSERT(child.hosts > 0);
    if (--child.hosts == 0 && !executed)
        stop();
    mutex_release(MUTEX_HTTP_CHILD);
}
