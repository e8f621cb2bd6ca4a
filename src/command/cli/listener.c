#include "command/cli/commands.h"
#include "command/dumper/http_child.h"
#include "command/http/server.h"
#include "command/util/terminal.h"
#include "command/util/threads.h"
#include "common/protocol/handover.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static void *exit_with_dumper(void *unused)
{
    (void)unused;
    while (recv(HTTP_CHILD_LINK_FD, &(char){0}, 1, 0) < 0 && errno == EINTR)
        continue;
    _exit(0);
}

int command_listener(void)
{
    const char *socket = getenv(HTTP_CHILD_SOCKET_VARIABLE);
    const char *secret = getenv(HANDOVER_SECRET_VARIABLE);
    if (socket == NULL || secret == NULL || !threads_detach(exit_with_dumper, NULL))
        return terminal_complain("only the dumper can start the listener; use heapledger serve");
    struct feed feed = feed_of_tree(strtoull(socket, NULL, 16), strtoull(secret, NULL, 16));
    char *error = http_serve(HTTP_CHILD_LISTENER_FD, &feed);
    send(HTTP_CHILD_LINK_FD, error, strlen(error), MSG_NOSIGNAL);
    free(error);
    return STATUS_BAD_INPUT;
}
