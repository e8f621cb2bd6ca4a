#include "command/dumper/control_request.h"

#include "command/control/message.h"
#include "command/dumper/host_table.h"
#include "command/proc/process.h"
#include "command/profile/pprof_write.h"
#include "command/util/file.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

/* Returns whether the command is still there. */
static bool reply(int socket, enum control_outcome outcome, const char *text, int fd)
{
    struct control_reply message = {.outcome = outcome};
    snprintf(message.text, sizeof message.text, "%s", text != NULL ? text : "");
    return message_send(socket, &message, sizeof message, fd) == 0;
}

/* `error` is that of filling the file, which is closed. */
static void reply_with_file(int socket, int fd, int error)
{
    if (error == 0 && lseek(fd, 0, SEEK_SET) == 0)
        reply(socket, CONTROL_DONE, NULL, fd);
    else
        reply(socket, CONTROL_FAILED, os_error_text(error), -1);
    if (fd >= 0)
        close(fd);
}

static void send_members(int socket)
{
    size_t count;
    uint64_t *keys = host_table_keys(&count);
    int fd = memfd_create("members", MFD_CLOEXEC);
    reply_with_file(socket, fd, fd < 0 ? -errno : file_write_all(fd, keys, count * sizeof *keys));
    free(keys);
}

static void run_job(int socket, struct control_request request)
{
    struct job job = {.request = request};
    host_table_submit(&job);
    while (!host_table_await(&job))
        reply(socket, CONTROL_WORKING, NULL, -1);
    if (job.outcome == CONTROL_DONE && job.profile.types.count > 0) {
        int fd = memfd_create("profile", MFD_CLOEXEC);
        reply_with_file(socket, fd, fd < 0 ? -errno : pprof_write(&job.profile, fd));
    } else {
        reply(socket, job.outcome, job.text, -1);
    }
    profile_free(&job.profile);
    free(job.text);
}

/* The key already shows that the command could read the host's maps, but those get into crash logs.
 */
static bool may_control(int socket, pid_t pid)
{
    uid_t user = message_peer(socket).uid;
    struct process host;
    return user == 0 || user == geteuid() || (process_read(pid, &host) && user == host.owner);
}

void control_request_answer(int socket, const struct tree_config *config,
                            struct control_request request)
{
    /* A command that has given up, as on a dumper that was stopped, must not be obeyed later. */
    if (!reply(socket, CONTROL_WORKING, NULL, -1))
        return;
    if (request.version != CONTROL_VERSION || request.verb == 0 || request.verb >= CONTROL_VERBS) {
        reply(socket, CONTROL_FAILED,
              "its dumper is of another version of heapledger; use the command that came with it",
              -1);
        return;
    }
    bool of_tree = request.verb == CONTROL_MEMBERS;
    pid_t pid = !of_tree                        ? host_table_find(request.key)
                : request.key == config->secret ? getpid()
                                                : 0;
    if (pid == 0)
        reply(socket, CONTROL_UNKNOWN, NULL, -1);
    else if (!may_control(socket, pid))
        reply(socket, CONTROL_FAILED, "only its owner and root may control it", -1);
    else if (of_tree)
        send_members(socket);
    else
        run_job(socket, request);
}
