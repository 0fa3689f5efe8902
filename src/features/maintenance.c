/* tally_check and tally_recover. */
#include <inttypes.h>

#include "base/backoff.h"
#include "core/cursor.h"
#include "core/index_balance.h"
#include "features/erasure/erasure.h"

/* Sets `*again` if the index and the log disagreed while an erasure was at work on them. */
static tally_status check_once(tally_store *store, struct audit *audit, bool *again,
                               struct call *call)
{
    uint64_t progress = 0;
    audit->defers = !store->engine->local;
    audit->report.events = 0;
    tally_status status = audit->defers ? erasure_get_progress(store, &progress, call) : TALLY_OK;
    if (status == TALLY_OK || status == TALLY_DAMAGED) {
        status = store->engine->ops->check(store->engine, audit, call);
    }
    u64_vector *ranges = &audit->disagreements;
    *again = false;
    if (status == TALLY_OK && ranges->count > 0 && audit->report.problems == 0) {
        status = erasure_any_after(store, progress, again, call);
    }
    bool looked = status == TALLY_OK || status == TALLY_DAMAGED;
    for (size_t i = 0; i + 1 < ranges->count && looked && !*again; i += 2) {
        index_balance_report_range(ranges->items[i], ranges->items[i + 1], audit);
    }
    status = ranges->failed ? call_no_memory(call) : status;
    vector_free(ranges);
    return status;
}

static tally_status check_beside_erasures(tally_store *store, struct audit *audit,
                                          struct call *call)
{
    bool again = false;
    tally_status status = check_once(store, audit, &again, call);
    struct backoff backoff = backoff_start(call, 50 * MILLISECOND_US, SECOND_US);
    while (status == TALLY_OK && again) {
        status = erasure_require_finished(store, call);
        if (status == TALLY_OK) {
            status = check_once(store, audit, &again, call);
        }
        if (status == TALLY_OK && again) {
            call_fail(call, TALLY_BUSY, "erasures keep changing the index");
        }
        if (again && (status == TALLY_OK || status == TALLY_BUSY)) {
            status = backoff_pause(&backoff, call);
        }
    }
    return status;
}

static tally_status check(tally_store *store, struct audit *audit, struct call *call)
{
    struct engine *engine = store->engine;
    tally_status status = TALLY_OK;
    if (audit->options.rebuild_index) {
        if (engine->ops->rebuild_index == NULL) {
            return call_fail(call, TALLY_INVALID, "only an embedded store's index can be rebuilt");
        }
        status = call_wrap(call, engine->ops->rebuild_index(engine, call), "rebuild the index");
    }
    if (status == TALLY_OK) {
        status = check_beside_erasures(store, audit, call);
    }
    if (status == TALLY_DAMAGED) {
        audit_problem(audit, "%s", call->message);
    } else if (status != TALLY_OK) {
        return status;
    }
    if (audit->report.problems > 1) {
        return call_fail(call, TALLY_DAMAGED, "%" PRIu64 " problems; the first: %s",
                         audit->report.problems, audit->first_problem);
    }
    return audit->report.problems == 0 ? TALLY_OK
                                       : call_fail(call, TALLY_DAMAGED, "%s", audit->first_problem);
}

tally_status tally_check(tally_store *store, const tally_check_options *options,
                         tally_check_report *report, tally_call *caller)
{
    struct call call;
    struct audit audit = {0};
    tally_status status = store_enter(store, &call, caller);
    if (status == TALLY_OK) {
        status = store_take_sized("tally_check_options", options, &audit.options,
                                  sizeof audit.options, &call);
    }
    if (status == TALLY_OK) {
        status = check(store, &audit, &call);
    }
    if (report != NULL) {
        *report = audit.report;
    }
    return store_leave(&call, status, caller);
}

tally_status tally_recover(tally_store *store, tally_recovery *recovery, tally_call *caller)
{
    struct call call;
    tally_recovery done = {0};
    tally_status status = store_enter(store, &call, caller);
    if (status == TALLY_OK && store->engine->ops->recover != NULL) {
        status = store->engine->ops->recover(store->engine, &done, &call);
    }
    if (status == TALLY_OK) {
        status = erasure_finish(store, &call);

        /* An engine that recovers also does so beside an import, which finishes the erasures. */
        status =
            status == TALLY_NOT_READY && store->engine->ops->recover != NULL ? TALLY_OK : status;
    }
    if (recovery != NULL) {
        *recovery = done;
    }
    return store_leave(&call, status, caller);
}
