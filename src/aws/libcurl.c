/* libcurl's handles serve one thread at a time, so each run borrows a session: a multi handle with
 * its open connections and resolved names. The one returned last is lent first, since its
 * connections are the newest.
 *
 * What kills one connection (a NAT that forgets, a frozen process, a change of network) usually
 * kills them all, and finding that out one by one would take a timeout each. So a failed exchange
 * starts a new generation, and no session of an older one is lent again. */
#include "aws/libcurl.h"

#include <pthread.h>
#include <stdlib.h>

#include "aws/libcurl_global.h"
#include "aws/transfer.h"

#define MAX_IDLE_SESSIONS 64

struct curl_session {
    CURLM *multi;
    uint64_t generation;
    int64_t returned_us; /* by the wall clock: libcurl's stands still while the machine sleeps */
    struct transfer transfers[LIBCURL_MAX_PARALLEL];
};

struct libcurl {
    struct http http;
    const char *ca_bundle;
    pthread_mutex_t mutex;
    struct curl_session *idle[MAX_IDLE_SESSIONS];
    size_t idle_count;
    uint64_t generation;
};

struct run {
    struct curl_session *session;
    const char *ca_bundle;
    struct http_exchange *exchanges;
    size_t count;
    size_t started;
    size_t ended;
    int64_t start_us;
    bool failed; /* an exchange got no answer, and was not cancelled */
};

static void session_free(struct curl_session *session)
{
    if (session != NULL) {
        for (size_t i = 0; i < LIBCURL_MAX_PARALLEL; i++) {
            curl_easy_cleanup(session->transfers[i].easy);
        }
        curl_multi_cleanup(session->multi);
        free(session);
    }
}

static struct curl_session *session_create(uint64_t generation)
{
    struct curl_session *session = calloc(1, sizeof *session);
    if (session == NULL) {
        return NULL;
    }
    session->generation = generation;
    session->multi = libcurl_multi_init();
    if (session->multi == NULL) {
        free(session);
        return NULL;
    }
    /* By default a small run would close the connections that a large one opened. */
    curl_multi_setopt(session->multi, CURLMOPT_MAXCONNECTS, (long)LIBCURL_MAX_PARALLEL);
    return session;
}

static struct curl_session *session_borrow(struct libcurl *libcurl, int64_t wall_us)
{
    for (;;) {
        pthread_mutex_lock(&libcurl->mutex);
        uint64_t generation = libcurl->generation;
        struct curl_session *session =
            libcurl->idle_count > 0 ? libcurl->idle[--libcurl->idle_count] : NULL;
        pthread_mutex_unlock(&libcurl->mutex);
        if (session == NULL) {
            return session_create(generation);
        }
        if (session->generation == generation &&
            wall_us - session->returned_us <= MAX_IDLE_SECONDS * SECOND_US) {
            return session;
        }
        session_free(session);
    }
}

static void session_return(struct libcurl *libcurl, struct curl_session *session, bool failed,
                           int64_t wall_us)
{
    session->returned_us = wall_us;
    pthread_mutex_lock(&libcurl->mutex);
    if (failed && session->generation == libcurl->generation) {
        libcurl->generation++;
    }
    if (session->generation == libcurl->generation && libcurl->idle_count < MAX_IDLE_SESSIONS) {
        libcurl->idle[libcurl->idle_count++] = session;
        session = NULL;
    }
    pthread_mutex_unlock(&libcurl->mutex);
    session_free(session);
}

/* These three return false when memory runs out. */
static bool start_transfers(struct run *run)
{
    for (size_t i = 0; i < LIBCURL_MAX_PARALLEL && run->started < run->count; i++) {
        struct transfer *transfer = &run->session->transfers[i];
        if (transfer->exchange != NULL) {
            continue;
        }
        struct http_exchange *exchange = &run->exchanges[run->started++];
        int64_t spent_us = host_system.now_us(&host_system) - run->start_us;
        if (!transfer_begin(transfer, exchange, exchange->request.timeout_us - spent_us,
                            run->ca_bundle) ||
            curl_multi_add_handle(run->session->multi, transfer->easy) != CURLM_OK) {
            return false;
        }
    }
    return true;
}

static bool end_transfer(struct run *run, struct transfer *transfer, CURLcode result)
{
    curl_multi_remove_handle(run->session->multi, transfer->easy);
    run->ended++;
    return transfer_end(transfer, result);
}

static bool advance_transfers(struct run *run)
{
    /* Read first, so that a pause of this process is never taken for the server's silence. */
    int64_t now_us = host_system.now_us(&host_system);
    int count = 0;
    bool ok = curl_multi_perform(run->session->multi, &count) == CURLM_OK;
    for (CURLMsg *done; (done = curl_multi_info_read(run->session->multi, &count)) != NULL;) {
        char *transfer = NULL;
        curl_easy_getinfo(done->easy_handle, CURLINFO_PRIVATE, &transfer);
        run->failed |= done->data.result != CURLE_OK;
        ok &= end_transfer(run, (struct transfer *)(void *)transfer, done->data.result);
    }
    for (size_t i = 0; i < LESSER(run->count, LIBCURL_MAX_PARALLEL); i++) {
        struct transfer *transfer = &run->session->transfers[i];
        if (transfer->exchange != NULL && transfer_is_stalled(transfer, now_us)) {
            run->failed = true;
            ok &= end_transfer(run, transfer, CURLE_OPERATION_TIMEDOUT);
        }
    }
    return ok;
}

static tally_status step(struct run *run, struct call *call)
{
    if (call_check_cancelled(call) != TALLY_OK) {
        return TALLY_CANCELLED;
    }
    if (!start_transfers(run) || !advance_transfers(run)) {
        return call_no_memory(call);
    }
    size_t active = run->started - run->ended;
    bool can_start = run->started < run->count && active < LIBCURL_MAX_PARALLEL;
    if (active > 0 && !can_start &&
        curl_multi_poll(run->session->multi, NULL, 0, CALL_POLL_US / MILLISECOND_US, NULL) !=
            CURLM_OK) {
        return call_no_memory(call);
    }
    return TALLY_OK;
}

static tally_status libcurl_run(struct http *http, struct http_exchange *exchanges, size_t count,
                                struct call *call)
{
    struct libcurl *libcurl = CONTAINER_OF(http, struct libcurl, http);
    struct run run = {.session = session_borrow(libcurl, call->host->wall_us(call->host)),
                      .ca_bundle = libcurl->ca_bundle,
                      .exchanges = exchanges,
                      .count = count,
                      .start_us = host_system.now_us(&host_system)};
    if (run.session == NULL) {
        return call_no_memory(call);
    }
    tally_status status = TALLY_OK;
    while (status == TALLY_OK && run.ended < count) {
        status = step(&run, call);
    }
    for (size_t i = 0; status != TALLY_OK && i < LIBCURL_MAX_PARALLEL; i++) {
        if (run.session->transfers[i].exchange != NULL) {
            end_transfer(&run, &run.session->transfers[i], CURLE_ABORTED_BY_CALLBACK);
        }
    }
    session_return(libcurl, run.session, run.failed, call->host->wall_us(call->host));
    return status;
}

tally_status libcurl_open(const char *ca_bundle, struct http **http, struct call *call)
{
    struct libcurl *libcurl = malloc(sizeof *libcurl);
    if (libcurl == NULL) {
        return call_no_memory(call);
    }
    CURLcode result = libcurl_global_init();
    if (result != CURLE_OK) {
        free(libcurl);
        return call_fail(call, TALLY_IO, "start libcurl: %s", curl_easy_strerror(result));
    }
    *libcurl = (struct libcurl){
        .http = {libcurl_run}, .ca_bundle = ca_bundle, .mutex = PTHREAD_MUTEX_INITIALIZER};
    *http = &libcurl->http;
    return TALLY_OK;
}

void libcurl_close(struct http *http)
{
    if (http != NULL) {
        struct libcurl *libcurl = CONTAINER_OF(http, struct libcurl, http);
        for (size_t i = 0; i < libcurl->idle_count; i++) {
            session_free(libcurl->idle[i]);
        }
        pthread_mutex_destroy(&libcurl->mutex);
        free(libcurl);
        libcurl_global_cleanup();
    }
}
