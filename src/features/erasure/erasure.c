/* tally_erase. An erasure is planned, recorded in the log, and then carried out from its records
 * alone, by whoever comes first: its caller, a later erasure, an import, a runner or tally_recover.
 *
 * 1. Nothing is changed that a committed record does not list, and all the records of an erasure
 *    are one append. So an interrupted erasure has done nothing, or can be finished.
 * 2. Only an event with RECORD_ERASURE is a record, and no append of a user's sets that.
 * 3. An erasure is planned when all before it are finished, and is recorded only if none has been
 *    since. Records are applied in order. So an edit meets the very event that it was made for, or
 *    one that has had it (see edit.h), in this store or in any copy.
 * 4. The count of erasures rises after the last rewrite. So whatever was read before or meanwhile
 *    has a lower count, and caches drop it.
 * 5. A cursor lends nothing for longer than cursor_trust_us without seeing that count, by a clock
 *    that no freeze stops, and the erasure waits for longer than that.
 * 6. The progress, an entry, passes a record only after all of this and the engine's purge. */
#include "features/erasure/erasure.h"

#include <inttypes.h>

#include "base/backoff.h"
#include "features/decisions/snapshots.h"
#include "features/erasure/digests.h"
#include "features/erasure/edit.h"
#include "features/erasure/pointers.h"
#include "features/erasure/record.h"
#include "features/runner/lease.h"
#include "query/prepare.h"

#define PROGRESS_NAME "finished"

/* How long a caller of a cursor may hold an event before its own user gets it, as tally.aio does.
 */
#define READ_AHEAD_US (100 * MILLISECOND_US)

static const char *const record_types[] = {TALLY_ERASED_TYPE};
static const tally_query_item record_item = {.types = record_types, .type_count = 1};
static const tally_query records = {.items = &record_item, .item_count = 1};

/* ---- Progress ---- */

static tally_status read_progress(struct engine *engine, struct entry_version *progress,
                                  struct call *call)
{
    struct entry_read read = {.kind = REGISTER_ERASURE, .name = PROGRESS_NAME};
    tally_status status = engine->ops->entry_read(engine, &read, call);
    *progress = read.found ? entry_version_of(&read) : (struct entry_version){0};
    buffer_free(&read.bytes);
    return status;
}

tally_status erasure_get_progress(tally_store *store, uint64_t *progress, struct call *call)
{
    struct entry_version version;
    tally_status status = read_progress(store->engine, &version, call);
    *progress = (uint64_t)version.value;
    return status;
}

/* It also makes the entry, and so fails in a store of format 1. */
static tally_status raise_progress(struct engine *engine, uint64_t position, struct call *call)
{
    struct backoff backoff = backoff_start(call, MILLISECOND_US, 100 * MILLISECOND_US);
    for (;;) {
        struct entry_version known;
        tally_status status = read_progress(engine, &known, call);
        if (status != TALLY_OK || (known.found && (uint64_t)known.value >= position)) {
            return status;
        }
        struct entry_write write = {.kind = REGISTER_ERASURE,
                                    .name = PROGRESS_NAME,
                                    .value = (int64_t)position,
                                    .expected = &known};
        status = engine->ops->entry_write(engine, &write, call);
        if ((status != TALLY_CONFLICT && status != TALLY_OUTCOME_UNKNOWN) ||
            (status = backoff_pause(&backoff, call)) != TALLY_OK) {
            return status;
        }
    }
}

/* ---- Carrying out ---- */

/* Lends the next record, or NULL. */
static tally_status next_record(tally_cursor *cursor, const tally_event **event, struct call *call)
{
    tally_status status;
    do {
        status = cursor_next(cursor, event, call);
    } while (*event != NULL && (event_flags(*event) & RECORD_ERASURE) == 0); /* 2 */
    return status;
}

tally_status erasure_any_after(tally_store *store, uint64_t after, bool *any, struct call *call)
{
    tally_cursor cursor = {0};
    const tally_event *event = NULL;
    tally_status status =
        cursor_start(&cursor, store, &records, &(tally_read_options){.after = after}, call);
    if (status == TALLY_OK) {
        status = next_record(&cursor, &event, call);
    }
    *any = event != NULL;
    cursor_stop(&cursor);
    return status;
}

tally_status erasure_require_finished(tally_store *store, struct call *call)
{
    uint64_t progress = 0;
    bool any = false;
    tally_status status = erasure_get_progress(store, &progress, call);
    if (status == TALLY_OK) {
        status = erasure_any_after(store, progress, &any, call);
    }
    return any ? call_fail(call, TALLY_BUSY,
                           "an erasure is unfinished; `tally recover` finishes it")
               : status;
}

/* Ends the use of all that was read before the rewrites, and removes what was made from it. */
static tally_status remove_copies(tally_store *store, struct call *call)
{
    struct engine *engine = store->engine;
    uint64_t erasures = 0;
    tally_status status = engine->ops->count_erasure(engine, call); /* 4 */
    if (status == TALLY_OK) {
        status = cursor_count_erasures(store, &erasures, call);
    }
    if (status == TALLY_OK) {
        status = snapshots_remove_all(store, erasures, call);
    }
    if (status == TALLY_OK) {
        /* 5. Clocks differ a little in rate. */
        status = call_sleep(call, (cursor_trust_us(store) + READ_AHEAD_US) * 9 / 8);
    }
    if (status == TALLY_OK) {
        status = lease_forget_errors(store, call);
    }
    return status == TALLY_OK ? engine->ops->purge(engine, call) : status;
}

/* On success every erasure that was recorded up to `*head` is finished. */
static tally_status finish(tally_store *store, uint64_t *head, struct call *call)
{
    tally_read_options unfinished = {0};
    tally_cursor cursor = {0};
    tally_status status = erasure_get_progress(store, &unfinished.after, call);
    if (status == TALLY_OK) {
        status = cursor_start(&cursor, store, &records, &unfinished, call);
    }
    uint64_t last = 0;
    const tally_event *event = NULL;
    while (status == TALLY_OK && (status = next_record(&cursor, &event, call)) == TALLY_OK &&
           event != NULL) {
        status = erasure_record_apply(event, store->engine, call); /* 1, 3 */
        last = event->position;
    }
    *head = cursor.head;
    cursor_stop(&cursor);
    if (status == TALLY_OK && last != 0) {
        status = remove_copies(store, call);
    }
    return status == TALLY_OK && last != 0 ? raise_progress(store->engine, last, call) /* 6 */
                                           : status;
}

tally_status erasure_finish(tally_store *store, struct call *call)
{
    return finish(store, &(uint64_t){0}, call);
}

/* ---- Planning and recording ---- */

struct plan {
    const tally_erasure *erasure;
    tally_erasure_report report;
    struct append *append; /* NULL if it only counts */
    struct erasure_record record;
    struct digest_search digests;
    struct buffer edit;
};

static tally_status end_record(struct plan *plan, struct call *call)
{
    tally_status status = digest_search_run(&plan->digests, &plan->record.digests, call);
    return status == TALLY_OK ? erasure_record_append(&plan->record, plan->append, call) : status;
}

static tally_status plan_event(struct plan *plan, const tally_cursor *cursor, struct call *call)
{
    const tally_event *event = &cursor->view.event;
    plan->report.matched++;
    buffer_clear(&plan->edit);
    tally_status status = edit_plan(plan->erasure, event, &plan->edit, call);
    plan->report.erasable += plan->edit.size > 0;
    if (status != TALLY_OK || plan->edit.size == 0 || plan->append == NULL) {
        return status;
    }
    plan->report.erased++;
    erasure_record_add(&plan->record, event->position, buffer_slice(&plan->edit));
    status = digest_search_add(&plan->digests, cursor, &plan->record.digests, call);
    return status == TALLY_OK && erasure_record_is_full(&plan->record) ? end_record(plan, call)
                                                                       : status;
}

/* Counts the matching events, and unless `append` is NULL adds their records to it. */
static tally_status make_plan(tally_store *store, const tally_erasure *erasure,
                              struct append *append, tally_erasure_report *report,
                              struct call *call)
{
    tally_cursor cursor = {0};
    tally_status status =
        cursor_start(&cursor, store, &erasure->query, &(tally_read_options){0}, call);
    struct plan plan = {
        .erasure = erasure, .append = append, .digests = {.store = store, .head = cursor.head}};
    const tally_event *event = NULL;
    while (status == TALLY_OK && (status = cursor_next(&cursor, &event, call)) == TALLY_OK &&
           event != NULL) {
        status = event_flags(event) & RECORD_ERASURE ? TALLY_OK : plan_event(&plan, &cursor, call);
    }
    cursor_stop(&cursor);
    if (status == TALLY_OK && (plan.record.positions.count > 0 || plan.record.positions.failed)) {
        status = end_record(&plan, call);
    }
    *report = plan.report;
    erasure_record_free(&plan.record);
    digest_search_free(&plan.digests);
    buffer_free(&plan.edit);
    return status;
}

/* TALLY_CONFLICT if another erasure was recorded first. */
static tally_status record_once(tally_store *store, const tally_erasure *erasure,
                                tally_erasure_report *report, struct call *call)
{
    tally_condition no_other = {.query = records};
    tally_status status = finish(store, &no_other.after, call); /* 3 */
    if (status != TALLY_OK) {
        return call_wrap(call, status, "finish an earlier erasure");
    }
    struct append append;
    status = append_begin(&append, store, &TALLY_APPEND_OPTIONS(.condition = &no_other), call);
    append.record_flags = RECORD_ERASURE;
    if (status == TALLY_OK) {
        status = make_plan(store, erasure, &append, report, call);
    }
    if (status == TALLY_OK && report->erased > 0) {
        status = append_commit(&append, call); /* 1 */
    } else if (status == TALLY_OK) {
        /* What seems to be gone may be the work of an erasure that is still under way. */
        status = finish(store, &no_other.after, call);
    }
    append_end(&append, call);
    return status;
}

static tally_status erase(tally_store *store, const tally_erasure *erasure,
                          tally_erasure_report *report, struct call *call)
{
    tally_status status = raise_progress(store->engine, 0, call);
    if (status != TALLY_OK) {
        return status;
    }
    struct backoff backoff = backoff_start(call, MILLISECOND_US, SECOND_US);
    while ((status = record_once(store, erasure, report, call)) == TALLY_CONFLICT) {
        call_fail(call, TALLY_BUSY, "other erasures kept coming first");
        if ((status = backoff_pause(&backoff, call)) != TALLY_OK) {
            break;
        }
    }
    if (status != TALLY_OK || report->erased == 0) {
        return status;
    }
    return erasure_finish(store, call) == TALLY_OK
               ? TALLY_OK
               : call_wrap(call, TALLY_OUTCOME_UNKNOWN,
                           "the erasure is recorded but not finished; run it again, or `tally "
                           "recover`");
}

/* ---- The call ---- */

static tally_status check_list(const char *what, const char *const *list, size_t count,
                               struct call *call)
{
    if (count > TALLY_MAX_ERASED_NAMES) {
        return call_fail(call, TALLY_INVALID, "an erasure takes at most %d %s",
                         TALLY_MAX_ERASED_NAMES, what);
    }
    for (size_t i = 0; i < count; i++) {
        if (list == NULL || list[i] == NULL) {
            return call_fail(call, TALLY_INVALID, "one of the %s is NULL", what);
        }
    }
    return TALLY_OK;
}

/* Checks the erasure, and prepares its query. */
static tally_status prepare(tally_erasure *erasure, struct arena *arena, struct call *call)
{
    tally_query given = erasure->query;
    tally_status status = query_prepare(&given, arena, &erasure->query, call);
    if (status == TALLY_OK && erasure->query.item_count == 0) {
        return call_fail(call, TALLY_INVALID,
                         "the query matches every event; name the types or tags to erase");
    }
    if (status == TALLY_OK) {
        status = check_list("fields", erasure->fields, erasure->field_count, call);
    }
    if (status == TALLY_OK) {
        status = check_list("tags to remove", erasure->untag, erasure->untag_count, call);
    }
    for (size_t i = 0; i < erasure->field_count && status == TALLY_OK; i++) {
        status = call_wrap(call, pointer_check(erasure->fields[i], call), "field %zu", i + 1);
    }
    for (size_t i = 0; i < erasure->untag_count && status == TALLY_OK; i++) {
        status = name_check("tag", erasure->untag[i], call);
    }
    return status;
}

tally_status tally_erase(tally_store *store, const tally_erasure *erasure,
                         tally_erasure_report *report, tally_call *caller)
{
    struct call call;
    struct arena arena = {0};
    tally_erasure whole;
    tally_erasure_report counts = {0};
    tally_status status = store_enter(store, &call, caller);
    if (status == TALLY_OK) {
        status = store_take_sized("tally_erasure", erasure, &whole, sizeof whole, &call);
    }
    if (status == TALLY_OK) {
        status = prepare(&whole, &arena, &call);
    }
    if (status == TALLY_OK) {
        status = whole.yes ? erase(store, &whole, &counts, &call)
                           : make_plan(store, &whole, NULL, &counts, &call);
    }
    if (report != NULL) {
        *report = status == TALLY_OK ? counts : (tally_erasure_report){0};
    }
    arena_free(&arena);
    return store_leave(&call, status, caller);
}
