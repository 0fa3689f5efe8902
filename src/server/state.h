/* What the parts of a running server share. */
#ifndef TALLY_SERVER_STATE_H
#define TALLY_SERVER_STATE_H

#include <sys/queue.h>

#include "server/access/access.h"
#include "server/connections.h"
#include "server/listener.h"
#include "server/options.h"
#include "server/reports/metrics.h"
#include "server/reports/request_log.h"
#include "server/uploads.h"
#include "server/worker_pool.h"

#define SERVER_MOST_LOOPS 16

/* Each kind of work has threads of its own, so that no kind can use up those of another. */
enum pool_id {
    POOL_READS,       /* first attempts: of events, counters and checkpoints */
    POOL_STREAMS,     /* first attempts at backlogs, and at later pieces of long replies */
    POOL_SUBSCRIBERS, /* first attempts to find new events */
    POOL_SLOW_READS,  /* further attempts of all three, in turn */
    POOL_POLLS,       /* of checkpoints that requests wait for */
    POOL_HEALTH,
    POOL_METRICS,
    POOL_SUMMARIES, /* stats and counts */
    POOL_REGISTERS, /* changes of counters and checkpoints */
    POOL_ERASURES,
    POOL_GROUP_COMMITS, /* appends that can share a commit */
    POOL_SMALL_APPENDS, /* other appends, by the size of their bodies */
    POOL_MEDIUM_APPENDS,
    POOL_LARGE_APPENDS,
    POOL_HUGE_APPENDS,
    POOL_BLOCKED_APPENDS, /* small and medium ones that wait for an open transaction, in turn */
    POOL_LINGER,          /* connections that are closed while the client still sends */
    POOL_COUNT
};

enum phase {
    PHASE_SERVING,
    PHASE_STOPPING,  /* new requests are refused; subscriptions and waits end */
    PHASE_ABANDONING /* calls are cancelled, and no connection is suspended any more */
};

/* Of stream.c. */
struct streams {
    pthread_mutex_t mutex;
    TAILQ_HEAD(, reply_stream) evictable; /* the least recently used first */
    size_t most_bytes;
    size_t held_bytes;
};

/* Of subscribe.c. */
struct subscribers {
    pthread_mutex_t mutex;
    LIST_HEAD(, subscriber) all;
    atomic_size_t count;
};

/* Of waits.c. */
struct waits {
    pthread_mutex_t mutex;
    LIST_HEAD(, awaited_checkpoint) checkpoints;
    atomic_size_t count;
    struct thread *timer;
    struct parker parker; /* wakes the timer */
    atomic_bool closing;
};

/* The last probe of the store. Only the one thread of POOL_HEALTH writes it. */
struct health {
    _Atomic int64_t good_until_us;
    int64_t failed_until_us;
};

struct server {
    struct server_options options;
    struct socket_listener listener;
    struct access access;

    tally_store *store;
    bool store_is_local;
    int64_t timeout_us;

    struct MHD_Daemon *loops[SERVER_MOST_LOOPS];
    size_t loop_count;
    struct worker_pool pools[POOL_COUNT];

    _Atomic enum phase phase;
    atomic_bool had_traffic; /* in a shutdown: a client has sent or taken something */
    atomic_size_t exchanges;
    atomic_size_t surplus_requests; /* the exchanges that count against SURPLUS_REQUESTS */
    atomic_size_t large_replies;
    atomic_size_t suspended;
    atomic_size_t lingering;
    _Atomic int64_t usual_attempt_us; /* of the reads that succeed */
    atomic_size_t query_bytes;        /* the text of all queries that are not small */
    atomic_size_t group_commit_bytes; /* the text of the appends in POOL_GROUP_COMMITS */

    struct connections connections;
    struct uploads uploads;
    struct streams streams;
    struct subscribers subscribers;
    struct waits waits;
    struct health health;
    struct metrics metrics;
    struct request_log request_log;
};

static inline int64_t server_now_us(void)
{
    return host_system.now_us(&host_system);
}

static inline void server_note_traffic(struct server *server)
{
    if (server->phase != PHASE_SERVING) {
        server->had_traffic = true;
    }
}

#endif
