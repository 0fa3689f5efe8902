#include "core/store.h"

#include <openssl/crypto.h>
#include <stdlib.h>

#include "core/commit.h"
#include "core/url.h"

/* About 30 years, so that deadlines cannot overflow. */
#define LONGEST_TIMEOUT_MS UINT64_C(1000000000000)

/* Whether a struct that starts with its `size` reaches as far as `field`. */
#define HAS_FIELD(sized, field)                                                                    \
    ((sized)->size >= offsetof(__typeof__(*(sized)), field) + sizeof(sized)->field)

/* How many times the ancestors of this process have forked since the first tally_open. */
static _Atomic unsigned fork_count;

static void count_fork(void)
{
    fork_count++;
}

static void prepare_process(void)
{
    /* Or exit() would free OpenSSL's state under the threads that are still using it. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
    pthread_atfork(NULL, NULL, count_fork);
}

bool store_is_inherited(const tally_store *store)
{
    return store->fork_count != fork_count;
}

static int64_t timeout_us_of(uint64_t timeout_ms, int64_t default_us)
{
    return timeout_ms == 0 ? default_us
                           : (int64_t)LESSER(timeout_ms, LONGEST_TIMEOUT_MS) * MILLISECOND_US;
}

static tally_status check_size(const char *type, const void *given, size_t known_size,
                               struct call *call)
{
    size_t size;
    memcpy(&size, given, sizeof size);
    if (size < sizeof size || size % sizeof size != 0 || size > 16 * KIB) {
        return call_fail(call, TALLY_INVALID, "set the size field of %s to its sizeof", type);
    }
    for (size_t i = known_size; i < size; i++) {
        if (((const uint8_t *)given)[i] != 0) {
            return call_fail(call, TALLY_INVALID, "%s sets a field that Tally %s does not know",
                             type, TALLY_VERSION);
        }
    }
    return TALLY_OK;
}

tally_status store_take_sized(const char *type, const void *given, void *whole, size_t whole_size,
                              struct call *call)
{
    memset(whole, 0, whole_size);
    tally_status status = given == NULL ? TALLY_OK : check_size(type, given, whole_size, call);
    if (given != NULL && status == TALLY_OK) {
        memcpy(whole, given, LESSER(*(const size_t *)given, whole_size));
    }
    return status;
}

tally_status store_adopt_caller(struct call *call, const tally_call *caller)
{
    if (caller == NULL) {
        return TALLY_OK;
    }
    if (HAS_FIELD(caller, timeout_ms)) {
        call->timeout_us = timeout_us_of(caller->timeout_ms, call->timeout_us);
    }
    if (HAS_FIELD(caller, context)) {
        call->cancelled = caller->cancelled;
        call->context = caller->context;
    }
    return caller->size == sizeof *caller ? TALLY_OK
                                          : check_size("tally_call", caller, sizeof *caller, call);
}

void store_report_cost(const struct call *call, tally_call *caller)
{
    if (caller != NULL && HAS_FIELD(caller, cost)) {
        cost_add(&caller->cost, &call->cost);
    }
}

tally_status store_leave(const struct call *call, tally_status status, tally_call *caller)
{
    store_report_cost(call, caller);
    if (caller != NULL && HAS_FIELD(caller, attempts)) {
        caller->attempts = call->attempts;
    }

    /* A size of 0 is `tally_call call = {0}`, which has room for the message that says so. */
    if (caller != NULL && (HAS_FIELD(caller, message) || caller->size == 0)) {
        caller->message[0] = '\0';
        if (status != TALLY_OK) {
            memcpy(caller->message, call->message, strlen(call->message) + 1);
        }
    }
    return status;
}

tally_status store_callback_result(tally_status status, const char *callback, struct call *call)
{
    if (status != TALLY_OK) {
        call_fail(call, status, "the %s callback returned \"%s\"", callback,
                  tally_status_name(status));
    }
    return status;
}

static tally_status open_store(const char *url, tally_open_options *options, tally_store **opened,
                               struct call *call)
{
    tally_store *store = calloc(1, sizeof *store);
    if (store == NULL) {
        return call_no_memory(call);
    }
    store->host = call->host;
    store->fork_count = fork_count;
    store->timeout_us = (int64_t)options->timeout_ms * MILLISECOND_US;
    tally_status status = url_open_engine(url, options, &store->engine, call);
    if (status != TALLY_OK) {
        free(store);
        return status;
    }
    coordinator_init(store->engine, store->host);
    watch_init(&store->watch, store->host, store->engine, store->timeout_us);
    turns_init(&store->turns, store->host);
    snapshot_cache_init(&store->snapshots);
    *opened = store;
    return TALLY_OK;
}

tally_status store_open_on(const struct host *host, const char *url,
                           const tally_open_options *options, tally_store **store,
                           tally_call *caller)
{
    struct call call;
    call_init(&call, host, TALLY_DEFAULT_TIMEOUT_MS * MILLISECOND_US);
    tally_open_options whole;
    tally_status status = store_require(store != NULL, "store", &call);
    if (status == TALLY_OK) {
        *store = NULL;
        status = store_take_sized("tally_open_options", options, &whole, sizeof whole, &call);
    }
    if (status == TALLY_OK) {
        call.timeout_us = timeout_us_of(whole.timeout_ms, call.timeout_us);
        whole.timeout_ms = (uint64_t)(call.timeout_us / MILLISECOND_US);
        status = store_adopt_caller(&call, caller);
    }
    if (status == TALLY_OK) {
        status = open_store(url, &whole, store, &call);
    }
    return store_leave(&call, status, caller);
}

tally_status tally_open(const char *url, const tally_open_options *options, tally_store **store,
                        tally_call *call)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare_process);
    return store_open_on(&host_system, url, options, store, call);
}

void tally_close(tally_store *store)
{
    if (store != NULL && !store_is_inherited(store)) {
        snapshot_cache_destroy(&store->snapshots);
        turns_destroy(&store->turns);
        watch_destroy(&store->watch);
        coordinator_destroy(store->engine);
        store->engine->ops->close(store->engine);
        free(store);
    }
}
