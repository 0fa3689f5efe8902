/* The limit on connections. A connection within it has a slot; one without is surplus. So that
 * clients who only sit on connections shut nobody out, each connection says from when it may be
 * closed to make room, and the one that has been closable longest goes first. */
#ifndef TALLY_SERVER_CONNECTIONS_H
#define TALLY_SERVER_CONNECTIONS_H

#include <pthread.h>
#include <sys/queue.h>

#include "base/call.h"

struct client_connection;

struct connections {
    pthread_mutex_t mutex;
    LIST_HEAD(, client_connection) open;
    size_t most_slots;
    atomic_size_t used_slots;
    size_t surplus;
};

void connections_init(struct connections *connections, size_t most_slots);
void connections_destroy(struct connections *connections);

/* Adds a connection, which is closable at once. NULL if memory runs out. The socket must stay open
 * until the removal. */
struct client_connection *connections_add(struct connections *connections, int socket);
void connections_remove(struct connections *connections, struct client_connection *connection);

/* On its loop. Whether it has a slot, or has now got a free one or that of a closable one. */
bool connections_claim_slot(struct connections *connections, struct client_connection *connection);

/* Sets the time from which it may be closed, perhaps NEVER_US. False if it has been closed. */
bool connection_protect(struct client_connection *connection, int64_t until_us);

#endif
