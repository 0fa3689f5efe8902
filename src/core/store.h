/* The store handle, and the way in and out of every public function:
 *
 *     struct call call;
 *     tally_status status = store_enter(store, &call, caller);
 *     if (status == TALLY_OK) {
 *         status = ...;
 *     }
 *     return store_leave(&call, status, caller); */
#ifndef TALLY_CORE_STORE_H
#define TALLY_CORE_STORE_H

#include "core/deciders/snapshot_cache.h"
#include "core/deciders/turns.h"
#include "core/engine.h"
#include "core/watch.h"

struct tally_store {
    const struct host *host;
    struct engine *engine;
    int64_t timeout_us;
    unsigned fork_count;
    struct watch watch;
    struct turns turns;
    struct snapshot_cache snapshots;
};

/* tally_open, on a host of the caller's choice. */
tally_status store_open_on(const struct host *host, const char *url,
                           const tally_open_options *options, tally_store **store,
                           tally_call *caller);

/* Whether this process got the handle through fork(). Its connections, locks and threads are then
 * the parent's, so calls on it fail and closes do nothing. */
bool store_is_inherited(const tally_store *store);

/* Gives a started call the caller's timeout and way to cancel. `caller` may be NULL. */
tally_status store_adopt_caller(struct call *call, const tally_call *caller);

/* Starts `call` from the caller's settings. It fails for a NULL or inherited store, or a malformed
 * `caller`. */
static inline tally_status store_enter(const tally_store *store, struct call *call,
                                       const tally_call *caller)
{
    if (store == NULL) {
        call_init(call, &host_system, 0);
        call_fail(call, TALLY_INVALID, "the handle is NULL");
        return TALLY_INVALID;
    }
    call_init(call, store->host, store->timeout_us);
    if (store_is_inherited(store)) {
        call_fail(call, TALLY_INVALID, "the handle was opened before fork(); open the store again");
        return TALLY_INVALID;
    }
    return store_adopt_caller(call, caller);
}

void store_report_cost(const struct call *call, tally_call *caller);

/* Hands the message and cost to the caller, and returns `status`. */
tally_status store_leave(const struct call *call, tally_status status, tally_call *caller);

/* Copies a struct that starts with its `size`, or zeroes for NULL, into `whole`, which has this
 * release's size. `type` names it in the message. */
tally_status store_take_sized(const char *type, const void *given, void *whole, size_t whole_size,
                              struct call *call);

/* TALLY_INVALID, naming the argument, unless it is `present`. */
static inline tally_status store_require(bool present, const char *argument, struct call *call)
{
    if (!present) {
        call_fail(call, TALLY_INVALID, "%s is NULL", argument);
        return TALLY_INVALID;
    }
    return TALLY_OK;
}

/* Passes on the status of a user's callback, with a message if it ends the call. */
tally_status store_callback_result(tally_status status, const char *callback, struct call *call);

/* Validates the arguments of tally_counter_add, which `change` then borrows. */
tally_status register_change_of_add(const char *name, int64_t delta,
                                    const tally_counter_options *options,
                                    struct register_change *change, struct call *call);

#endif
