/* The open connections, each of which carries one request. Only libmicrohttpd's thread calls these.
 *
 * When there are too many, or their replies hold too much memory, the oldest is cut off. So clients
 * that stall cannot keep others out, even from the same address. */
#pragma once

#include "command/http/queue.h"

enum { CLIENTS_MAX = 2 * QUEUE_MAX_JOBS };

struct client {
    struct http_job job; /* comes first, so that a job can be cast to its client */
    struct MHD_Connection *connection;
    struct reply *reply; /* set by the queue's thread while it is waiting */
    enum { CLIENT_ASKING, CLIENT_WAITING, CLIENT_READING, CLIENT_CUT_OFF } state;
};

typedef VECTOR(struct client *) client_list; /* oldest first */

struct client *clients_add(client_list *clients, struct MHD_Connection *connection, int socket);

/* Call it when the client's reply is ready to be sent. */
void clients_begin_reply(client_list *clients, struct client *client);

void clients_remove(client_list *clients, struct client *client);
