#include "command/dumper/connection.h"

#include "command/control/message.h"
#include "command/dumper/host_table.h"
#include "command/dumper/ledger_file.h"
#include "command/dumper/liveness.h"
#include "command/profile/pprof_write.h"
#include "command/util/file.h"
#include "common/protocol/handover.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { TIMEOUT_SECONDS = 5 };

/* Returns whether the command is still there. */
static bool reply(int socket, enum control_outcome outcome, const char *text, int fd)
{
    struct control_reply message = {.outcome = outcome};
    snprintf(message.text, sizeof message.text, "%s", text != NULL ? text : "");
    return message_send(socket, &message, sizeof message, fd) == 0;
}

/* Sends a memfd. `error` is 0, or the negative error of creating or filling it. */
static void reply_with_file(int socket, int fd, int error)
{
    if (error == 0 && lseek(fd, 0, SEEK_SET) == 0)
        reply(socket, CONTROL_DONE, NULL, fd);
    else
        reply(socket, CONTROL_FAILED, os_error_text(error), -1);
}

static void send_members(int socket)
{
    size_t count;
    AUTO_FREE uint64_t *keys = host_table_keys(&count);
    AUTO_CLOSE int fd = memfd_create("members", MFD_CLOEXEC);
    reply_with_file(socket, fd, fd < 0 ? -errno : file_write_all(fd, keys, count * sizeof *keys));
}

/* The host thread only makes the profile. It is encoded and sent here, which delays no dump. */
static void forward_to_host_thread(int socket, struct control_request message)
{
    struct host_request request = {.message = message};
    host_table_submit(&request);
    while (!host_table_wait(&request))
        reply(socket, CONTROL_WORKING, NULL, -1);
    if (request.outcome == CONTROL_DONE && request.profile.types.count > 0) {
        AUTO_CLOSE int fd = memfd_create("profile", MFD_CLOEXEC);
        reply_with_file(socket, fd, fd < 0 ? -errno : pprof_write(&request.profile, fd));
    } else {
        reply(socket, request.outcome, request.text, -1);
    }
    profile_free(&request.profile);
    free(request.text);
}

static void answer(int socket, const struct tree_config *config, struct control_request request)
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
    pid_t pid = is_for_tree ? getpid() : host_table_find(request.key);
    /* The key shows that the command could read the host's maps. That is not enough, as those also
     * get into crash logs, so its user is checked too. */
    if (pid == 0 || (is_for_tree && request.key != config->secret))
        reply(socket, CONTROL_UNKNOWN, NULL, -1);
    else if (!message_peer_is_trusted(socket, pid))
        reply(socket, CONTROL_FAILED, "only its owner and root may control it", -1);
    else if (is_for_tree)
        send_members(socket);
    else
        forward_to_host_thread(socket, request);
}

/* The dumper may have more rights than the host, which must not get it to write or delete just any
 * file. So it accepts only a memfd (nothing else has seals) or a file in the ledger folder. */
static bool is_acceptable(int fd, const struct tree_config *config)
{
    int seals = fcntl(fd, F_GET_SEALS);
    AUTO_FREE char *path = ledger_file_path_in(fd, config->ledger_folder);
    bool known = path != NULL || (seals >= 0 && (seals & F_SEAL_SHRINK));
    return known && (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDWR;
}

static bool open_ledger(int sent, bool has_thread, struct reader *reader)
{
    int own = has_thread ? file_reopen(sent, O_RDWR) : -1;
    if (own < 0) {
        if (reader_open(reader, sent) == NULL) {
            liveness_refuse(reader->view.header);
            reader_close(reader);
        }
        return false;
    }
    if (reader_open(reader, own) == NULL)
        return true;
    close(own);
    return false;
}

bool connection_handle(int socket, const struct tree_config *config, bool has_thread,
                       struct reader *reader, pid_t *pid)
{
    union {
        struct handover handover;
        struct control_request request;
    } received = {0};
    AUTO_CLOSE int sent = -1;
    message_set_timeout(socket, TIMEOUT_SECONDS);
    ssize_t size = message_receive(socket, &received, sizeof received, &sent);
    if (sent < 0) {
        if (has_thread && size >= (ssize_t)sizeof received.request)
            answer(socket, config, received.request);
        return false;
    }
    if (size != sizeof received.handover || received.handover.secret != config->secret ||
        !is_acceptable(sent, config) || !open_ledger(sent, has_thread, reader))
        return false;
    /* The kernel gives 0 for a host outside our PID namespace; only then is the ledger believed. */
    pid_t peer = message_peer(socket).pid;
    *pid = peer != 0 ? peer : (pid_t)(reader->view.header->pid & INT32_MAX);
    return true;
}
