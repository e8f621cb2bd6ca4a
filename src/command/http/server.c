#include "command/http/server.h"

#include "command/http/clients.h"
#include "command/http/request.h"
#include "command/util/shared_library.h"
#include "command/util/terminal.h"
#include "common/base/os.h"

#include <errno.h>
#include <microhttpd.h>

// clang-format off
#define FUNCTIONS(F) \
    F(MHD_start_daemon) F(MHD_get_connection_info) F(MHD_lookup_connection_value) \
    F(MHD_suspend_connection) F(MHD_resume_connection) F(MHD_create_response_from_buffer) \
    F(MHD_add_response_header) F(MHD_queue_response) F(MHD_destroy_response)
// clang-format on

static struct {
    FUNCTIONS(LIBRARY_POINTER)
} mhd;

enum {
    IDLE_SECONDS = 30,
    CONNECTION_BYTES = 32 * KIB,
    /* Room for those that have been cut off and are not yet closed. */
    MAX_CONNECTIONS = CLIENTS_MAX + 16,
};

static const char *const HEADERS[][2] = {
    {"Allow", "GET, HEAD"},
    {"Cache-Control", "no-store"},
    {"Connection", "close"},
    {"Content-Security-Policy",
     "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; "
     "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"X-Content-Type-Options", "nosniff"},
    {"X-Go-Pprof", "1"}, /* makes pprof show the text of a refusal */
};

struct http_server {
    bool on_loopback;
    client_list clients;
    struct http_queue queue;
};

static void on_connection(void *argument, struct MHD_Connection *connection, void **client,
                          enum MHD_ConnectionNotificationCode event)
{
    struct http_server *server = argument;
    if (event == MHD_CONNECTION_NOTIFY_STARTED)
        *client = clients_add(
            &server->clients, connection,
            mhd.MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd);
    else if (*client != NULL)
        clients_remove(&server->clients, *client);
}

static enum MHD_Result send_reply(struct http_server *server, struct client *client)
{
    clients_begin_reply(&server->clients, client);
    const struct reply *reply = client->reply;
    struct MHD_Response *response =
        mhd.MHD_create_response_from_buffer(reply->size, reply->body, MHD_RESPMEM_PERSISTENT);
    if (response == NULL)
        return MHD_NO;
    bool ready = mhd.MHD_add_response_header(response, "Content-Type", reply->type);
    for (size_t i = 0; ready && i < COUNT_OF(HEADERS); i++)
        ready = mhd.MHD_add_response_header(response, HEADERS[i][0], HEADERS[i][1]);
    ready = ready && mhd.MHD_queue_response(client->connection, reply->status, response);
    mhd.MHD_destroy_response(response);
    return ready ? MHD_YES : MHD_NO;
}

static void resume(struct http_job *job, struct reply *reply)
{
    struct client *client = (struct client *)job;
    client->reply = reply;
    mhd.MHD_resume_connection(client->connection);
}

/* Called when the headers are in, and again when the connection resumes. A body is never read. */
static enum MHD_Result on_request(void *argument, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *body,
                                  size_t *body_size, // NOLINT(readability-non-const-parameter)
                                  void **state)
{
    (void)version, (void)body, (void)body_size, (void)state;
    struct http_server *server = argument;
    struct client *client =
        mhd.MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (client->state != CLIENT_ASKING)
        return client->state == CLIENT_WAITING ? send_reply(server, client) : MHD_NO;
    struct http_request request = {
        .method = method,
        .path = path,
        .host = mhd.MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Host"),
        .seconds = mhd.MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "seconds"),
        .debug = mhd.MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "debug"),
    };
    client->reply = request_read(&request, server->on_loopback, &client->job);
    if (client->reply == NULL && client->job.route->needs == ROUTE_STATIC)
        client->reply = routes_answer(client->job.route, (struct moments){0});
    if (client->reply != NULL)
        return send_reply(server, client);
    client->state = CLIENT_WAITING;
    client->job.finish = resume;
    mhd.MHD_suspend_connection(connection);
    queue_add(&server->queue, &client->job);
    return MHD_YES;
}

static char *load_library(void)
{
    static const char *const names[] = {FUNCTIONS(LIBRARY_NAME) NULL};
    const char *complaint = shared_library_load("libmicrohttpd.so.12", names, &mhd);
    return complaint == NULL
               ? NULL
               : memory_format("serving HTTP needs libmicrohttpd (on Debian: libmicrohttpd12): %s",
                               complaint);
}

char *http_check(const struct feed *feed)
{
    char *error = load_library();
    struct profile profile = {0};
    if (error == NULL)
        error = queue_load(feed, &profile);
    profile_free(&profile);
    return error;
}

char *http_serve(int listener, const struct feed *feed)
{
    terminal_forbid_progress();
    union listen_address address = {0};
    if (getsockname(listener, &address.any, &(socklen_t){sizeof address}) != 0)
        return memory_format("cannot serve HTTP: %s", os_error_text(-errno));
    char *error = load_library();
    if (error != NULL)
        return error;
    struct http_server server = {.on_loopback = request_is_loopback(&address)};
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, listener, NULL},
        {MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS, NULL},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_BYTES, NULL},
        {MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, NULL},
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection, &server},
        {MHD_OPTION_END, 0, NULL},
    };
    if (mhd.MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL,
                             on_request, &server, MHD_OPTION_ARRAY, options,
                             MHD_OPTION_END) == NULL)
        return memory_format("cannot start the HTTP server: %s", os_error_text(-errno));
    queue_work(&server.queue, feed);
}
