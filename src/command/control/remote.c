#include "command/control/remote.h"

#include "command/control/finder.h"
#include "command/control/message.h"
#include "command/proc/process.h"
#include "command/profile/pprof_read.h"
#include "common/base/os.h"
#include "common/protocol/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PATIENCE_SECONDS = 15, PATH_SIZE = 64 };

static int connect_here(uint64_t name)
{
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    message_set_patience(fd, PATIENCE_SECONDS);
    struct tree_address address = tree_address(name);
    if (connect(fd, (struct sockaddr *)&address.name, address.size) == 0)
        return fd;
    int error = -errno;
    close(fd);
    return error;
}

/* An abstract socket belongs to a network namespace, such as a container's. This runs on a thread
 * of its own, which need not find its way back. */
static void *connect_beside_host(void *argument)
{
    const struct remote *remote = argument;
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "/proc/%d/ns/net", remote->pid);
    int space = open(path, O_RDONLY | O_CLOEXEC);
    struct stat its;
    struct stat ours;
    intptr_t result = -ECONNREFUSED;
    if (space >= 0 && fstat(space, &its) == 0 && stat("/proc/self/ns/net", &ours) == 0 &&
        its.st_ino != ours.st_ino)
        result = setns(space, CLONE_NEWNET) == 0 ? connect_here(remote->socket) : -EXDEV;
    if (space >= 0)
        close(space);
    return (void *)result;
}

static int connect_to(struct remote *remote)
{
    int fd = connect_here(remote->socket);
    pthread_t thread;
    void *result;
    if (fd == -ECONNREFUSED && pthread_create(&thread, NULL, connect_beside_host, remote) == 0 &&
        pthread_join(thread, &result) == 0)
        fd = (int)(intptr_t)result;
    if (fd < 0)
        return fd;
    /* Once a dumper has ended, anyone can take its name. */
    uid_t user = message_peer(fd).uid;
    struct process host;
    if (user == 0 || user == geteuid() || (process_read(remote->pid, &host) && user == host.owner))
        return fd;
    close(fd);
    return -ECONNREFUSED;
}

static char *ended(struct remote *remote)
{
    remote->has_ended = true;
    return remote->pid != 0
               ? memory_format("process %d has ended, or runs another program", remote->pid)
               : memory_copy_string("the program has ended");
}

static char *explain(struct remote *remote, int error)
{
    if (finder_has_gone(remote))
        return ended(remote);
    if (error == -EAGAIN)
        return memory_format(
            "the dumper of process %d does not answer; it may be stopped or frozen", remote->pid);
    if (error == -EXDEV)
        return memory_format(
            "process %d is in another network namespace; run this inside its container, or as root",
            remote->pid);
    if (error != -ECONNREFUSED && error != -ECONNRESET && error != -EPIPE)
        return memory_format("cannot reach the dumper of process %d: %s", remote->pid,
                             os_error_text(error));
    return memory_format(
        "the dumper of process %d has died, so it gets no more profiles; %s", remote->pid,
        remote->has_file ? "once it has ended, heapledger recover makes its final one"
                         : "restart it to get a new dumper");
}

static int exchange(int connection, struct control_request request, struct control_reply *reply,
                    int *fd)
{
    int error = message_send(connection, &request, sizeof request, -1);
    for (reply->outcome = CONTROL_WORKING; error == 0 && reply->outcome == CONTROL_WORKING;) {
        if (*fd >= 0)
            close(*fd);
        ssize_t size = message_receive(connection, reply, sizeof *reply, fd);
        error = size < 0 ? (int)size : size != sizeof *reply ? -ECONNRESET : 0;
    }
    reply->text[sizeof reply->text - 1] = '\0';
    return error;
}

char *remote_ask(struct remote *remote, enum control_verb verb, char **text, int *fd)
{
    struct control_reply reply = {0};
    int received = -1;
    int connection = connect_to(remote);
    int error = connection;
    if (connection >= 0) {
        error = exchange(
            connection, (struct control_request){CONTROL_VERSION, verb, remote->key, remote->flags},
            &reply, &received);
        close(connection);
    }
    /* A later member of the tree starts a new dumper on the socket of a dead one. */
    if (error == 0 && reply.outcome == CONTROL_UNKNOWN)
        error = -ECONNREFUSED;
    char *fault = error < 0                        ? explain(remote, error)
                  : reply.outcome == CONTROL_ENDED ? ended(remote)
                  : reply.outcome != CONTROL_DONE
                      ? memory_format("process %d: %s", remote->pid, reply.text)
                      : NULL;
    if (text != NULL)
        *text = fault == NULL ? memory_copy_string(reply.text) : NULL;
    if (fd != NULL)
        *fd = fault == NULL ? received : -1;
    if (received >= 0 && (fd == NULL || fault != NULL))
        close(received);
    return fault;
}

char *remote_profile(struct remote *remote, enum control_verb verb, struct profile *profile)
{
    int fd;
    char *fault = remote_ask(remote, verb, NULL, &fd);
    if (fault != NULL) {
        profile_init(profile);
        return fault;
    }
    const char *cause = pprof_read_from(fd, profile);
    close(fd);
    return cause != NULL
               ? memory_format("cannot read the profile of process %d: %s", remote->pid, cause)
               : NULL;
}
