#include "command/http/clients.h"

#include <sys/socket.h>

#define MAX_BYTES_HELD (64 * MIB)

static void cut_off(struct client *client)
{
    shutdown(client->job.socket, SHUT_RDWR);
    client->state = CLIENT_CUT_OFF;
}

static void take_out(client_list *clients, const struct client *client)
{
    size_t count = 0;
    for (size_t i = 0; i < clients->count; i++)
        if (clients->at[i] != client)
            clients->at[count++] = clients->at[i];
    clients->count = count;
}

struct client *clients_add(client_list *clients, struct MHD_Connection *connection, int socket)
{
    size_t open = 0;
    struct client *oldest = NULL;
    for (size_t i = clients->count; i-- > 0;) {
        struct client *other = clients->at[i];
        open += other->state != CLIENT_CUT_OFF;
        if (other->state == CLIENT_ASKING || other->state == CLIENT_READING)
            oldest = other;
    }
    if (open >= CLIENTS_MAX && oldest != NULL)
        cut_off(oldest);
    struct client *client = NEW(struct client, 1);
    client->job.socket = socket;
    client->connection = connection;
    return *VECTOR_ADD(clients) = client;
}

static bool is_read_by_newer(const client_list *clients, size_t index)
{
    for (size_t i = index + 1; i < clients->count; i++)
        if (clients->at[i]->state == CLIENT_READING &&
            clients->at[i]->reply == clients->at[index]->reply)
            return true;
    return false;
}

/* The client becomes the newest, so that its wait in the queue does not count against it. Its own
 * reply may be of any size; older readers are cut off once theirs pass the limit. */
void clients_begin_reply(client_list *clients, struct client *client)
{
    take_out(clients, client);
    size_t held = 0;
    for (size_t i = clients->count; i-- > 0;) {
        struct client *other = clients->at[i];
        if (other->state != CLIENT_READING || other->reply == client->reply ||
            is_read_by_newer(clients, i))
            continue;
        held += other->reply->size;
        if (held > MAX_BYTES_HELD)
            cut_off(other);
    }
    client->state = CLIENT_READING;
    *VECTOR_ADD(clients) = client;
}

void clients_remove(client_list *clients, struct client *client)
{
    take_out(clients, client);
    reply_release(client->reply);
    free(client);
}
