#include "cli/commands.h"
#include "dumper/web.h"
#include "http/server.h"
#include "ledger/handover.h"
#include "util/terminal.h"
#include "util/threads.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static void *end_with_dumper(void *unused)
{
    (void)unused;
    while (recv(WEB_LINK_FD, &(char){0}, 1, 0) < 0 && errno == EINTR)
        continue;
    _exit(0);
}

int command_listener(void)
{
    const char *socket = getenv(WEB_SOCKET_VARIABLE);
    const char *secret = getenv(HANDOVER_SECRET_VARIABLE);
    if (socket == NULL || secret == NULL || !threads_detach(end_with_dumper, NULL))
        return terminal_complain("only the dumper can start the listener; use heapledger serve");
    struct feed feed = feed_of_tree(strtoull(socket, NULL, 16), strtoull(secret, NULL, 16));
    char *fault = http_serve(WEB_LISTENER_FD, &feed);
    send(WEB_LINK_FD, fault, strlen(fault), MSG_NOSIGNAL);
    free(fault);
    return STATUS_BAD_INPUT;
}
