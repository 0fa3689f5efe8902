#include "server/connections.h"

#include <stdlib.h>
#include <sys/socket.h>

#include "server/budget.h"

#define CLOSED INT64_MIN

struct client_connection {
    int socket;
    _Atomic int64_t closable_from_us; /* or CLOSED, and then it is neither listed nor counted */
    atomic_bool has_slot;
    LIST_ENTRY(client_connection) link;
};

void connections_init(struct connections *connections, size_t most_slots)
{
    *connections =
        (struct connections){.mutex = PTHREAD_MUTEX_INITIALIZER, .most_slots = most_slots};
}

void connections_destroy(struct connections *connections)
{
    pthread_mutex_destroy(&connections->mutex);
}

/* Under the mutex. */
static void forget(struct connections *connections, struct client_connection *connection)
{
    LIST_REMOVE(connection, link);
    if (connection->has_slot) {
        connections->used_slots--;
    } else {
        connections->surplus--;
    }
}

/* Under the mutex. Closes a connection with a slot, or one without, if any is closable. Its loop
 * sees the socket end, and removes it. */
static void close_one(struct connections *connections, bool with_slot)
{
    int64_t now_us = host_system.now_us(&host_system);
    for (;;) {
        struct client_connection *victim = NULL;
        int64_t earliest_us = now_us;
        for (struct client_connection *each = LIST_FIRST(&connections->open); each != NULL;
             each = LIST_NEXT(each, link)) {
            int64_t from_us = each->closable_from_us;
            if (each->has_slot == with_slot && from_us <= earliest_us) {
                victim = each;
                earliest_us = from_us;
            }
        }
        if (victim == NULL) {
            return;
        }
        if (atomic_compare_exchange_strong(&victim->closable_from_us, &earliest_us, CLOSED)) {
            shutdown(victim->socket, SHUT_RDWR);
            forget(connections, victim);
            return;
        }
    }
}

/* Under the mutex. */
static void take_free_slot(struct connections *connections, struct client_connection *connection)
{
    if (connections->used_slots < connections->most_slots) {
        connection->has_slot = true;
        connections->used_slots++;
        connections->surplus--;
    }
}

struct client_connection *connections_add(struct connections *connections, int socket)
{
    struct client_connection *connection = malloc(sizeof *connection);
    if (connection == NULL) {
        return NULL;
    }
    *connection = (struct client_connection){.socket = socket,
                                             .closable_from_us = host_system.now_us(&host_system)};
    pthread_mutex_lock(&connections->mutex);
    LIST_INSERT_HEAD(&connections->open, connection, link);
    connections->surplus++;
    take_free_slot(connections, connection);
    if (connections->surplus > SURPLUS_CONNECTIONS) {
        close_one(connections, false);
    }
    pthread_mutex_unlock(&connections->mutex);
    return connection;
}

void connections_remove(struct connections *connections, struct client_connection *connection)
{
    pthread_mutex_lock(&connections->mutex);
    if (connection->closable_from_us != CLOSED) {
        forget(connections, connection);
    }
    pthread_mutex_unlock(&connections->mutex);
    free(connection);
}

bool connections_claim_slot(struct connections *connections, struct client_connection *connection)
{
    if (connection->has_slot) {
        return true;
    }
    pthread_mutex_lock(&connections->mutex);
    if (connection->closable_from_us != CLOSED) {
        if (connections->used_slots == connections->most_slots) {
            close_one(connections, true);
        }
        take_free_slot(connections, connection);
    }
    pthread_mutex_unlock(&connections->mutex);
    return connection->has_slot;
}

bool connection_protect(struct client_connection *connection, int64_t until_us)
{
    /* Only its owner calls this, so the one change that can come between is to CLOSED. */
    int64_t before_us = connection->closable_from_us;
    return before_us != CLOSED &&
           atomic_compare_exchange_strong(&connection->closable_from_us, &before_us, until_us);
}
