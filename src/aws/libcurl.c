/* libcurl's handles serve one thread at a time, so each run borrows a lane: a multi handle with its
 * open connections. The lane returned last is lent first, since its connections are the freshest.
 */
#include "aws/libcurl.h"

#include <pthread.h>
#include <stdlib.h>

#include "aws/transfer.h"

#define MAX_IDLE_LANES 64

struct lane {
    CURLM *multi;
    struct transfer transfers[LIBCURL_MAX_PARALLEL];
};

struct libcurl {
    struct http http;
    const char *ca_bundle;
    pthread_mutex_t mutex;
    struct lane *idle[MAX_IDLE_LANES];
    size_t idle_count;
};

struct run {
    struct lane *lane;
    const char *ca_bundle;
    struct http_exchange *exchanges;
    size_t count;
    size_t started;
    size_t ended;
    int64_t start_us;
};

static void lane_free(struct lane *lane)
{
    if (lane != NULL) {
        for (size_t i = 0; i < LIBCURL_MAX_PARALLEL; i++) {
            curl_easy_cleanup(lane->transfers[i].easy);
        }
        curl_multi_cleanup(lane->multi);
        free(lane);
    }
}

static struct lane *lane_create(void)
{
    struct lane *lane = calloc(1, sizeof *lane);
    if (lane == NULL) {
        return NULL;
    }
    lane->multi = curl_multi_init();
    if (lane->multi == NULL) {
        free(lane);
        return NULL;
    }
    /* By default a small run would close the connections that a large one opened. */
    curl_multi_setopt(lane->multi, CURLMOPT_MAXCONNECTS, (long)LIBCURL_MAX_PARALLEL);
    return lane;
}

static struct lane *lane_borrow(struct libcurl *libcurl)
{
    pthread_mutex_lock(&libcurl->mutex);
    struct lane *lane = libcurl->idle_count > 0 ? libcurl->idle[--libcurl->idle_count] : NULL;
    pthread_mutex_unlock(&libcurl->mutex);
    return lane != NULL ? lane : lane_create();
}

static void lane_return(struct libcurl *libcurl, struct lane *lane)
{
    pthread_mutex_lock(&libcurl->mutex);
    if (libcurl->idle_count < MAX_IDLE_LANES) {
        libcurl->idle[libcurl->idle_count++] = lane;
        lane = NULL;
    }
    pthread_mutex_unlock(&libcurl->mutex);
    lane_free(lane);
}

/* These three return false when memory runs out. */
static bool start_transfers(struct run *run)
{
    for (size_t i = 0; i < LIBCURL_MAX_PARALLEL && run->started < run->count; i++) {
        struct transfer *transfer = &run->lane->transfers[i];
        if (transfer->exchange != NULL) {
            continue;
        }
        struct http_exchange *exchange = &run->exchanges[run->started++];
        int64_t spent_us = host_system.now_us(&host_system) - run->start_us;
        if (!transfer_begin(transfer, exchange, exchange->request.timeout_us - spent_us,
                            run->ca_bundle) ||
            curl_multi_add_handle(run->lane->multi, transfer->easy) != CURLM_OK) {
            return false;
        }
    }
    return true;
}

static bool end_transfer(struct run *run, struct transfer *transfer, CURLcode result)
{
    curl_multi_remove_handle(run->lane->multi, transfer->easy);
    run->ended++;
    return transfer_end(transfer, result);
}

static bool advance_transfers(struct run *run)
{
    int count = 0;
    bool ok = curl_multi_perform(run->lane->multi, &count) == CURLM_OK;
    for (CURLMsg *done; (done = curl_multi_info_read(run->lane->multi, &count)) != NULL;) {
        char *transfer = NULL;
        curl_easy_getinfo(done->easy_handle, CURLINFO_PRIVATE, &transfer);
        ok &= end_transfer(run, (struct transfer *)(void *)transfer, done->data.result);
    }
    return ok;
}

static tally_status take_turn(struct run *run, struct call *call)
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
        curl_multi_poll(run->lane->multi, NULL, 0, CALL_POLL_US / MILLISECOND_US, NULL) !=
            CURLM_OK) {
        return call_no_memory(call);
    }
    return TALLY_OK;
}

static tally_status libcurl_run(struct http *http, struct http_exchange *exchanges, size_t count,
                                struct call *call)
{
    struct libcurl *libcurl = CONTAINER_OF(http, struct libcurl, http);
    struct run run = {.lane = lane_borrow(libcurl),
                      .ca_bundle = libcurl->ca_bundle,
                      .exchanges = exchanges,
                      .count = count,
                      .start_us = host_system.now_us(&host_system)};
    if (run.lane == NULL) {
        return call_no_memory(call);
    }
    tally_status status = TALLY_OK;
    while (status == TALLY_OK && run.ended < count) {
        status = take_turn(&run, call);
    }
    for (size_t i = 0; status != TALLY_OK && i < LIBCURL_MAX_PARALLEL; i++) {
        if (run.lane->transfers[i].exchange != NULL) {
            end_transfer(&run, &run.lane->transfers[i], CURLE_ABORTED_BY_CALLBACK);
        }
    }
    lane_return(libcurl, run.lane);
    return status;
}

tally_status libcurl_open(const char *ca_bundle, struct http **http, struct call *call)
{
    struct libcurl *libcurl = malloc(sizeof *libcurl);
    if (libcurl == NULL) {
        return call_no_memory(call);
    }
    CURLcode result = curl_global_init(CURL_GLOBAL_DEFAULT);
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
            lane_free(libcurl->idle[i]);
        }
        pthread_mutex_destroy(&libcurl->mutex);
        free(libcurl);
        curl_global_cleanup();
    }
}
