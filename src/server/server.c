#include "server/server.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "internal/internal.h"
#include "platform/allocator.h"
#include "platform/sockets.h"
#include "server/budget.h"
#include "server/intake.h"
#include "server/linger.h"
#include "server/routes/routes.h"
#include "server/routes/subscribe.h"
#include "server/routes/waits.h"
#include "server/stream.h"

/* For the surplus connections, and the store's own files and connections. */
#define SPARE_DESCRIPTORS (SURPLUS_CONNECTIONS + 256)

/* All subscribers together take at most one part in so many of a processor to find new events. */
#define SUBSCRIBER_PACE 8

#define REGISTER_THREADS 256

#define ACCEPT_POLL_MS 100
#define EXPIRY_US (50 * MILLISECOND_US)
#define CLIENT_CHECK_US SECOND_US
#define SHUTDOWN_POLL_US (2 * MILLISECOND_US)

/* How long a shutdown waits for clients that neither send nor take anything. */
#define STALL_US (5 * SECOND_US)

static void sleep_us(int64_t duration_us)
{
    host_system.wait(&host_system, &(struct parker){0}, server_now_us() + duration_us);
}

/* ---- Opening ---- */

/* Raises the limit on open files as far as it goes, and keeps the connections within it. */
static void fit_descriptors(struct server_options *options)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    struct rlimit raised = {limit.rlim_max, limit.rlim_max};
    while (raised.rlim_cur > limit.rlim_cur && setrlimit(RLIMIT_NOFILE, &raised) != 0) {
        raised.rlim_cur /= 2; /* macOS reports no maximum, but has one */
    }
    rlim_t files = GREATER(raised.rlim_cur, limit.rlim_cur);
    uint64_t most = LESSER(files - LESSER(files / 2, SPARE_DESCRIPTORS), INT_MAX);
    if (options->max_connections > most) {
        options->log("the limit on open files allows only %" PRIu64 " connections", most);
        options->max_connections = most;
    }
}

static size_t limit_on_uploads(uint64_t max_body_bytes)
{
    return (size_t)(max_body_bytes < UPLOADS_BYTES / UPLOADS_BODIES
                        ? UPLOADS_BODIES * max_body_bytes
                        : GREATER(UPLOADS_BYTES, max_body_bytes));
}

static struct MHD_Daemon *start_loop(struct server *server)
{
    const struct server_options *options = &server->options;
    bool tls = options->tls_key != NULL;
    struct MHD_OptionItem tls_options[] = {
        {tls ? MHD_OPTION_HTTPS_MEM_KEY : MHD_OPTION_END, 0, (void *)options->tls_key},
        {MHD_OPTION_HTTPS_MEM_CERT, 0, (void *)options->tls_certificate},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"},
        {MHD_OPTION_END},
    };
    unsigned idle_s = (unsigned)LESSER((options->idle_timeout_ms - 1) / 1000 + 1, INT_MAX / 1000);
    /* clang-format off */
    return MHD_start_daemon(
        MHD_USE_AUTO_INTERNAL_THREAD | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME |
            (tls ? MHD_USE_TLS : 0U),
        0, NULL, NULL, intake_request, server,
        MHD_OPTION_NOTIFY_COMPLETED, intake_completed, server,
        MHD_OPTION_NOTIFY_CONNECTION, intake_connection, server,
        MHD_OPTION_UNESCAPE_CALLBACK, intake_keep_escapes, server,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY_BYTES,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)options->max_connections + 2 * SURPLUS_CONNECTIONS,
        MHD_OPTION_CONNECTION_TIMEOUT, idle_s,
        MHD_OPTION_ARRAY, tls_options,
        MHD_OPTION_END);
    /* clang-format on */
}

static tally_status start_loops(struct server *server, struct call *call)
{
    size_t processors = sockets_processor_count();
    size_t count = LESSER(processors, SERVER_MOST_LOOPS);
    for (; server->loop_count < count; server->loop_count++) {
        server->loops[server->loop_count] = start_loop(server);
        if (server->loops[server->loop_count] == NULL) {
            return server->options.tls_key == NULL
                       ? call_fail(call, TALLY_IO, "libmicrohttpd could not start")
                       : call_fail(call, TALLY_INVALID,
                                   "cannot use the TLS certificate and key: they must be in PEM, "
                                   "belong together, and have no passphrase");
        }
    }
    return TALLY_OK;
}

static tally_status start_listening(struct server *server, struct call *call)
{
    const struct server_options *options = &server->options;
    bool tls = options->tls_key != NULL;
    union socket_address address;
    if (!socket_address_parse(options->address, true, &address)) {
        return call_fail(call, TALLY_INVALID,
                         "the address to listen on must be an IP address or localhost, and a port: "
                         "127.0.0.1:8470, or [::1]:8470");
    }
    if (!socket_address_is_loopback(&address) && !server->access.has_tokens) {
        return call_fail(call, TALLY_INVALID,
                         "%s can be reached from other machines, so it needs a token: give "
                         "--tokens or --token-file, or set TALLY_TOKEN",
                         options->address);
    }
    if (!socket_address_is_loopback(&address) && !tls) {
        options->log("without TLS, tokens and events cross the network in the clear");
    }
    return listener_open(&server->listener, &address, tls ? "https" : "http", call);
}

tally_status server_open(const struct server_options *options, struct server **server,
                         struct call *call)
{
    struct server *made = *server = calloc(1, sizeof *made);
    if (made == NULL) {
        return call_no_memory(call);
    }
    allocator_return_large_blocks();
    made->options = *options;
    made->listener.fd = -1;
    made->metrics.table = routes;
    fit_descriptors(&made->options);
    connections_init(&made->connections, (size_t)made->options.max_connections);
    uploads_init(&made->uploads, limit_on_uploads(options->max_body_bytes));
    TAILQ_INIT(&made->streams.evictable);
    pthread_mutex_init(&made->streams.mutex, NULL);
    pthread_mutex_init(&made->subscribers.mutex, NULL);
    pthread_mutex_init(&made->waits.mutex, NULL);
    tally_status status = access_init(&made->access, &options->tokens, call);
    if (status == TALLY_OK && options->request_log != NULL) {
        status = request_log_open(&made->request_log, options->request_log, call);
    }
    if (status == TALLY_OK) {
        status = start_listening(made, call);
    }
    if (status == TALLY_OK) {
        status = start_loops(made, call);
    }
    return status;
}

/* A local store's reads keep a processor busy and share 16 connections with the loops, so they get
 * few threads. A remote store's mostly wait. */
tally_status server_attach(struct server *server, tally_store *store, struct call *call)
{
    bool local = internal_is_local(store);
    size_t subscriber_threads = local ? 1 : 8;
    const struct worker_pool_options options[POOL_COUNT] = {
        [POOL_READS] = {.most_threads = local ? 4 : 48},
        [POOL_STREAMS] = {.most_threads = local ? 4 : 16},
        [POOL_SUBSCRIBERS] = {.most_threads = subscriber_threads,
                              .pace = SUBSCRIBER_PACE * (int64_t)subscriber_threads},
        [POOL_SLOW_READS] = {.most_threads = local ? 2 : 8},
        [POOL_POLLS] = {.most_threads = local ? 1 : 8},
        [POOL_HEALTH] = {.most_threads = 1},
        [POOL_METRICS] = {.most_threads = 1},
        [POOL_SUMMARIES] = {.most_threads = local ? 2 : 4},
        [POOL_REGISTERS] = {.most_threads = REGISTER_THREADS},
        [POOL_ERASURES] = {.most_threads = 2},
        [POOL_GROUP_COMMITS] = {.most_threads = 1, .jobs_per_run = INTERNAL_MOST_SHARED_APPENDS},
        [POOL_SMALL_APPENDS] = {.most_threads = SMALL_APPEND_THREADS},
        [POOL_MEDIUM_APPENDS] = {.most_threads = MEDIUM_APPEND_THREADS},
        [POOL_LARGE_APPENDS] = {.most_threads = LARGE_APPEND_THREADS},
        [POOL_HUGE_APPENDS] = {.most_threads = HUGE_APPEND_THREADS},
        [POOL_BLOCKED_APPENDS] = {.most_threads = BLOCKED_APPEND_THREADS},
        [POOL_LINGER] = {.most_threads = LINGER_MOST_SOCKETS},
    };
    server->store = store;
    server->store_is_local = local;
    server->streams.most_bytes = local ? LOCAL_STREAMS_BYTES : REMOTE_STREAMS_BYTES;
    server->timeout_us = internal_timeout_us(store);
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < POOL_COUNT && status == TALLY_OK; i++) {
        status = worker_pool_open(&server->pools[i], &options[i], call);
    }
    return status == TALLY_OK ? waits_open(server, call) : status;
}

const char *server_url(const struct server *server)
{
    return server->listener.url;
}

tally_status server_reload_tokens(struct server *server, const struct token_texts *tokens,
                                  struct call *call)
{
    return access_reload(&server->access, tokens, call);
}

tally_status server_reopen_log(struct server *server, struct call *call)
{
    return request_log_reopen(&server->request_log, call);
}

/* ---- Running ---- */

/* libmicrohttpd could accept by itself, but deals connections out unevenly among its threads. */
static void accept_one(struct server *server, size_t turn)
{
    union socket_address peer;
    socklen_t size = sizeof peer;
    int fd = sockets_accept(server->listener.fd, &peer.any, &size);
    if (fd >= 0) {
        MHD_add_connection(server->loops[turn % server->loop_count], fd, &peer.any, size);
    } else if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
        sleep_us(ACCEPT_POLL_MS * MILLISECOND_US); /* out of descriptors or memory, for now */
    }
}

static void drain(struct server *server)
{
    int64_t deadline_us = server_now_us() + server->timeout_us;
    int64_t stalled_us = server_now_us() + STALL_US;
    server->phase = PHASE_STOPPING;
    listener_close(&server->listener);
    while (server->exchanges > 0 && server_now_us() < LESSER(deadline_us, stalled_us)) {
        if (atomic_exchange(&server->had_traffic, false) || server->suspended > 0) {
            stalled_us = server_now_us() + STALL_US;
        }
        subscribers_check(server);
        sleep_us(SHUTDOWN_POLL_US);
    }
    server->phase = PHASE_ABANDONING;
    while (server->suspended > 0) {
        subscribers_check(server);
        sleep_us(SHUTDOWN_POLL_US);
    }
}

void server_run(struct server *server, bool (*tick)(void *context), void *context)
{
    int64_t expiry_due_us = 0;
    int64_t client_check_due_us = 0;
    for (size_t turn = 0; tick(context);) {
        if (poll(&(struct pollfd){server->listener.fd, POLLIN, 0}, 1, ACCEPT_POLL_MS) > 0) {
            accept_one(server, turn++);
        }
        int64_t now_us = server_now_us();
        if (now_us >= expiry_due_us) {
            for (size_t i = 0; i < POOL_COUNT; i++) {
                worker_pool_expire(&server->pools[i], now_us);
            }
            expiry_due_us = now_us + EXPIRY_US;
        }
        if (now_us >= client_check_due_us) {
            subscribers_check(server);
            streams_evict_stalled(&server->streams);
            client_check_due_us = now_us + CLIENT_CHECK_US;
        }
    }
    drain(server);
}

void server_close(struct server *server, tally_cost *cost)
{
    if (server == NULL) {
        return;
    }
    listener_close(&server->listener);
    for (size_t i = 0; i < server->loop_count; i++) {
        MHD_stop_daemon(server->loops[i]);
    }
    waits_close(server);
    for (size_t i = 0; i < POOL_COUNT; i++) {
        worker_pool_close(&server->pools[i]);
    }
    request_log_close(&server->request_log);
    access_destroy(&server->access);
    tally_cost total = metrics_cost(&server->metrics);
    cost_add(cost, &total);
    pthread_mutex_destroy(&server->waits.mutex);
    pthread_mutex_destroy(&server->subscribers.mutex);
    pthread_mutex_destroy(&server->streams.mutex);
    uploads_destroy(&server->uploads);
    connections_destroy(&server->connections);
    free(server);
}
