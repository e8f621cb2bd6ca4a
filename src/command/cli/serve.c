#include "command/cli/commands.h"
#include "command/cli/flags.h"
#include "command/http/request.h"
#include "command/http/server.h"
#include "command/util/listen_socket.h"
#include "command/util/terminal.h"
#include "common/base/os.h"

#include <arpa/inet.h>
#include <errno.h>
#include <signal.h>
#include <unistd.h>

enum { LISTEN = 256 };

static const struct option FLAGS[] = {
    {"listen", required_argument, NULL, LISTEN},
    {"help", no_argument, NULL, FLAGS_HELP},
    {0},
};

static const char HELP[] =
    "Usage: heapledger serve --listen ADDRESS SOURCE...\n"
    "\n"
    "Serves profiles over HTTP until it is interrupted. A SOURCE is a running process's id, a\n"
    "pprof file or a folder of them, and is read again for each request.\n"
    "\n"
    "  /                     The report, live.\n"
    "  /debug/pprof/heap     For go tool pprof. ?seconds=N gives the change in that time.\n"
    "  /debug/pprof/allocs   The same, showing all allocations first.\n"
    "  /debug/pprof/profile  CPU time over ?seconds=N, if the program has the event cpu.\n"
    "  /metrics              For Prometheus.\n"
    "\n"
    "Options:\n"
    "  --listen ADDRESS     A port, which means loopback, or 0.0.0.0:6060 or [::1]:6060.\n"
    "                       Port 0 picks a free one.\n"
    "\n"
    "Example:\n"
    "  heapledger serve --listen 6060 profiles/ &\n"
    "  go tool pprof -top http://localhost:6060/debug/pprof/heap\n";

/* The server holds nothing that must be saved or undone. */
static void end(int number)
{
    (void)number;
    _exit(0);
}

static void announce(const union listen_address *address)
{
    char name[INET6_ADDRSTRLEN] = "";
    bool six = address->any.sa_family == AF_INET6;
    inet_ntop(address->any.sa_family,
              six ? (const void *)&address->six.sin6_addr : &address->four.sin_addr, name,
              sizeof name);
    fprintf(stderr, "heapledger: serving http://%s%s%s:%d/%s\n", six ? "[" : "", name,
            six ? "]" : "", ntohs(six ? address->six.sin6_port : address->four.sin_port),
            request_is_loopback(address) ? "" : " to anyone who can reach it");
}

static int serve(const char *where, const struct feed *feed)
{
    union listen_address address;
    if (!listen_address_parse(where, &address))
        return terminal_complain("--listen %s is not valid: expected " LISTEN_ADDRESS_FORMS, where);
    int listener = listen_socket_open(&address);
    if (listener < 0 || getsockname(listener, &address.any, &(socklen_t){sizeof address}) != 0)
        return terminal_complain("cannot listen on %s: %s", where,
                                 os_error_text(listener < 0 ? listener : -errno));
    signal(SIGINT, end);
    signal(SIGTERM, end);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    char *fault = http_check(feed);
    if (fault != NULL)
        return terminal_fail(fault);
    announce(&address);
    return terminal_fail(http_serve(listener, feed));
}

int command_serve(int argc, char **argv)
{
    const char *where = NULL;
    for (int flag; (flag = flags_next(argc, argv, ":h", FLAGS)) != FLAGS_END;) {
        if (flag == FLAGS_BAD)
            return STATUS_BAD_INPUT;
        if (flag == FLAGS_HELP)
            return fputs(HELP, stdout) < 0;
        where = optarg;
    }
    if (where == NULL || optind == argc)
        return terminal_complain(
            "serve needs --listen ADDRESS and a source; see heapledger serve --help");
    struct feed feed = feed_of_sources(argv + optind, (size_t)(argc - optind));
    return serve(where, &feed);
}
