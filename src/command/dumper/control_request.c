#include "command/dumper/control_request.h"

#include "command/control/message.h"
#include "command/dumper/host_table.h"
#include "command/profile/pprof_write.h"
#include "command/util/file.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

/* Returns whether the command is still there. */
static bool reply(int socket, enum control_outcome outcome, const char *text, int fd)
{
    struct control_reply message = {.outcome = outcome};
    snprintf(message.text, sizeof message.text, "%s", text != NULL ? text : "");
    return message_send(socket, &message, sizeof message, fd) == 0;
}

/* Sends a memfd and closes it. `error` is 0, or the negative error of creating or filling it. */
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

static void forward_to_host_thread(int socket, struct control_request message)
{
    struct host_request request = {.message = message};
    host_table_submit(&request);
    while (!host_table_wait(&request))
        reply(socket, CONTROL_WORKING, NULL, -1);
    if (request.outcome == CONTROL_DONE && request.profile.types.count > 0) {
        int fd = memfd_create("profile", MFD_CLOEXEC);
        reply_with_file(socket, fd, fd < 0 ? -errno : pprof_write(&request.profile, fd));
    } else {
        reply(socket, request.outcome, request.text, -1);
    }
    profile_free(&request.profile);
    free(request.text);
}

void control_request_answer(int socket, const struct tree_config *config,
                            struct control_request request)
{
    /* A command that has timed out, say while the dumper was stopped, must not be obeyed later. */
    if (!reply(socket, CONTROL_WORKING, NULL, -1))
        return;
    if (request.version != CONTROL_VERSION || request.verb == 0 || request.verb >= CONTROL_VERBS) {
        reply(socket, CONTROL_FAILED,
              "its dumper is of another version of heapledger; use the command that came with it",
              -1);
        return;
    }
    bool is_for_tree = request.verb == CONTROL_MEMBERS;
    pid_t pid = !is_for_tree                    ? host_table_find(request.key)
                : request.key == config->secret ? getpid()
                                                : 0;
    /* The key shows that the command could read the host's maps. That is not enough, as those also
     * get into crash logs, so its user is checked too. */
    if (pid == 0)
        reply(socket, CONTROL_UNKNOWN, NULL, -1);
    else if (!message_peer_is_trusted(socket, pid))
        reply(socket, CONTROL_FAILED, "only its owner and root may control it", -1);
    else if (is_for_tree)
        send_members(socket);
    else
        forward_to_host_thread(socket, request);
}
