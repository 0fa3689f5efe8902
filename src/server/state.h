/* What the parts of a running server share. */
#ifndef TALLY_SERVER_STATE_H
#define TALLY_SERVER_STATE_H

#include "server/access.h"
#include "server/lane.h"
#include "server/listener.h"
#include "server/metrics.h"
#include "server/server.h"

#define SERVER_MOST_LOOPS 16

/* Work is kept apart by kind, so that no kind can use up the threads of another. */
enum lane_id {
    LANE_READS,       /* of events, counters and checkpoints */
    LANE_WRITES,      /* all but those of the next lane */
    LANE_COMMITS,     /* appends that can share a commit */
    LANE_WAITS,       /* waits for a checkpoint */
    LANE_SUBSCRIBERS, /* looks for new events */
    LANE_LINGERING,   /* connections that are closed while the client still sends */
    LANE_COUNT
};

enum phase {
    PHASE_SERVING,
    PHASE_STOPPING,  /* new requests are refused; subscriptions and waits end */
    PHASE_ABANDONING /* calls are cancelled, and no connection is suspended any more */
};

struct server {
    struct server_options options;
    tally_store *store;
    struct socket_listener listener;
    struct access access;

    struct MHD_Daemon *loops[SERVER_MOST_LOOPS];
    size_t loop_count;
    struct lane lanes[LANE_COUNT];

    _Atomic enum phase phase;
    atomic_bool stirred; /* in a shutdown: a client has sent or taken something */
    atomic_size_t connections;
    atomic_size_t exchanges;
    atomic_size_t suspended;
    atomic_size_t lingering;
    atomic_size_t body_bytes; /* held for all requests together */
    _Atomic int64_t healthy_until_us;
    struct metrics metrics;

    pthread_mutex_t subscribers_mutex;
    struct subscriber *subscribers;
    atomic_size_t subscriber_count;
};

static inline void server_note_traffic(struct server *server)
{
    if (server->phase != PHASE_SERVING) {
        server->stirred = true;
    }
}

#endif
