/* The open connections, each of which carries one request. For the network's thread alone.
 *
 * When they are too many or hold too much, the oldest is cut off. So those who stall cannot keep
 * others out, even from the same address. */
#pragma once

#include "command/http/queue.h"

enum { CLIENTS_MOST = 2 * QUEUE_MOST_JOBS };

struct client {
    struct job job; /* first, so that a job leads to its client */
    struct MHD_Connection *connection;
    struct reply *reply; /* set by the queue's thread while it is waiting */
    enum { CLIENT_ASKING, CLIENT_WAITING, CLIENT_READING, CLIENT_CUT_OFF } state;
};

typedef VECTOR(struct client *) client_list; /* oldest first */

struct client *clients_add(client_list *clients, struct MHD_Connection *connection, int socket);

/* Its reply is ready to be sent. */
void clients_begin_reply(client_list *clients, struct client *client);

void clients_remove(client_list *clients, struct client *client);
