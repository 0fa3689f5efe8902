/* tally_check and tally_recover. */
#include <inttypes.h>

#include "core/cursor.h"

static tally_status check(struct engine *engine, struct audit *audit, struct call *call)
{
    tally_status status = TALLY_OK;
    if (audit->options.rebuild_index) {
        if (engine->ops->rebuild_index == NULL) {
            return call_fail(call, TALLY_INVALID, "only an embedded store's index can be rebuilt");
        }
        status = call_wrap(call, engine->ops->rebuild_index(engine, call), "rebuild the index");
    }
    if (status == TALLY_OK) {
        status = engine->ops->check(engine, audit, call);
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
        status = check(store->engine, &audit, &call);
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
    } else if (status == TALLY_OK) {
        /* Nothing to clean up, but a store that cannot be used must not pass for a recovered one.
         */
        status = cursor_find_end(store, &(struct log_end){0}, &call);
    }
    if (recovery != NULL) {
        *recovery = done;
    }
    return store_leave(&call, status, caller);
}
