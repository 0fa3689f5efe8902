/* The public functions that act on a checkpoint together with its lease. */
#include "core/commit.h"
#include "core/cursor.h"
#include "core/listing.h"
#include "features/runner/lease.h"
#include "format/event.h"

static tally_status enter(tally_store *store, const char *name, struct lease *lease,
                          struct call *call, const tally_call *caller)
{
    tally_status status = store_enter(store, call, caller);
    if (status == TALLY_OK) {
        *lease = (struct lease){.engine = store->engine, .name = name};
        status = name_check("checkpoint name", name, call);
    }
    return status;
}

/* ---- Resets, deletions and skips ---- */

/* If the damage is the lease's and not the checkpoint's, the lease is dropped. */
static tally_status read_or_drop(struct lease *lease, struct call *call)
{
    tally_status status = lease_read(lease, call);
    if (status != TALLY_DAMAGED) {
        return status;
    }
    int64_t position = 0;
    struct engine *engine = lease->engine;
    struct entry_write removal = {.kind = REGISTER_LEASE, .name = lease->name, .remove = true};
    status = engine->ops->register_get(engine, REGISTER_CHECKPOINT, lease->name, &position, call);
    status = status == TALLY_OK ? engine->ops->entry_write(engine, &removal, call) : status;
    return status == TALLY_OK ? lease_read(lease, call) : status;
}

static tally_status overrule(tally_store *store, const char *name, enum register_verb verb,
                             uint64_t position, tally_call *caller)
{
    struct call call;
    struct lease lease = {0};
    struct register_change change = {
        .kind = REGISTER_CHECKPOINT, .name = name, .verb = verb, .operand = (int64_t)position};
    tally_status status = enter(store, name, &lease, &call, caller);
    if (status == TALLY_OK) {
        status = cursor_check_position(store, "the checkpoint's position", position, &call);
    }
    status = status == TALLY_OK ? read_or_drop(&lease, &call) : status;
    if (status == TALLY_OK) {
        status = lease.in_format_1 ? commit_write(store->engine,
                                                  &(struct write){.call = &call, .change = &change})
                                   : lease_revoke(&lease, &change, &call);
    }
    return store_leave(&call, status, caller);
}

tally_status tally_checkpoint_reset(tally_store *store, const char *name, uint64_t position,
                                    tally_call *call)
{
    return overrule(store, name, REGISTER_SET, position, call);
}

tally_status tally_checkpoint_delete(tally_store *store, const char *name, tally_call *call)
{
    return overrule(store, name, REGISTER_DELETE, 0, call);
}

tally_status tally_checkpoint_skip(tally_store *store, const char *name, uint64_t *position,
                                   tally_call *caller)
{
    struct call call;
    struct lease lease = {0};
    uint64_t skipped = 0;
    tally_status status = enter(store, name, &lease, &call, caller);
    status = status == TALLY_OK ? lease_read(&lease, &call) : status;
    status = status == TALLY_OK ? lease_skip(&lease, &skipped, &call) : status;
    if (status == TALLY_OK && position != NULL) {
        *position = skipped;
    }
    return store_leave(&call, status, caller);
}

/* ---- For consumers that are not runners ---- */

tally_status tally_lease_acquire(tally_store *store, const char *name, const char *owner,
                                 uint64_t lease_ms, tally_lease *result, tally_call *caller)
{
    struct call call;
    struct lease lease = {0};
    struct lease_terms terms;
    tally_status status = enter(store, name, &lease, &call, caller);
    status = status == TALLY_OK ? store_require(result != NULL, "lease", &call) : status;
    status = status == TALLY_OK ? lease_terms_of(owner, lease_ms, &terms, &call) : status;
    status = status == TALLY_OK ? lease_read(&lease, &call) : status;
    status = status == TALLY_OK ? lease_take(&lease, &terms, NULL, &call) : status;
    if (status == TALLY_OK) {
        *result = (tally_lease){.token = lease.state.token, .position = lease.checkpoint};
    }
    return store_leave(&call, status, caller);
}

static tally_status report(tally_store *store, const char *name, tally_lease *held, bool releases,
                           tally_call *caller)
{
    struct call call;
    struct lease lease = {0};
    tally_status status = enter(store, name, &lease, &call, caller);
    status = status == TALLY_OK ? store_require(held != NULL, "lease", &call) : status;
    if (status == TALLY_OK) {
        status = cursor_check_position(store, "the checkpoint's position", held->position, &call);
    }
    status = status == TALLY_OK ? lease_read(&lease, &call) : status;
    if (status == TALLY_OK) {
        struct progress progress = {.position = held->position, .releases = releases};
        status = lease_report(&lease, held->token, NEVER_US, &progress, &call);
    }
    if (status == TALLY_OK) {
        held->position = lease.checkpoint;
    }
    return store_leave(&call, status, caller);
}

tally_status tally_lease_renew(tally_store *store, const char *name, tally_lease *lease,
                               tally_call *call)
{
    return report(store, name, lease, false, call);
}

tally_status tally_lease_release(tally_store *store, const char *name, tally_lease *lease,
                                 tally_call *call)
{
    return report(store, name, lease, true, call);
}

/* ---- The listing ----
 *
 * It merges the checkpoints with their leases, since a runner may hold or have failed on one that
 * it has not yet written. */

struct listing {
    struct engine *engine;
    tally_checkpoint_fn visit;
    void *context;
    struct register_range range; /* of the leases that follow the page */
    struct register_page page;
    size_t next; /* on the page */
    bool ended;
};

/* Gives the next lease that has a holder or a failure, or NULL. */
static tally_status peek_lease(struct listing *listing, const char **name, struct call *call)
{
    struct register_page *page = &listing->page;
    for (*name = NULL;;) {
        for (; listing->next < page->count; listing->next++) {
            if (lease_is_noteworthy(&page->registers[listing->next])) {
                *name = page->registers[listing->next].name;
                return name_check("name", *name, call) == TALLY_OK
                           ? TALLY_OK
                           : call_wrap(call, TALLY_DAMAGED, "a stored lease");
            }
        }
        if (listing->ended) {
            return TALLY_OK;
        }
        page->count = listing->next = 0;
        arena_clear(&page->names);
        tally_status status =
            listing->engine->ops->register_list(listing->engine, &listing->range, page, call);
        if (status != TALLY_OK) {
            return status;
        }
        listing->ended = page->count < REGISTER_PAGE_REGISTERS;
        register_range_skip(&listing->range,
                            listing->ended ? "" : page->registers[page->count - 1].name);
    }
}

static tally_status visit_leased(const struct listing *listing, const char *name, bool is_written,
                                 struct call *call)
{
    struct lease lease = {.engine = listing->engine, .name = name};
    tally_status status = lease_read(&lease, call);
    bool failed = lease_has_failure(&lease);
    tally_checkpoint checkpoint = {.name = name,
                                   .position = lease.checkpoint,
                                   .owner = lease_is_held(&lease) ? lease.state.owner : NULL,
                                   .error = failed ? lease.state.error : NULL,
                                   .error_position = failed ? lease.state.failed_position : 0};
    if (status != TALLY_OK || (!is_written && checkpoint.owner == NULL && !failed)) {
        return status;
    }
    return store_callback_result(listing->visit(listing->context, &checkpoint), "visit", call);
}

/* Visits the leases below `written`, and then that. With NULL, all that are left. */
static tally_status visit_through(void *context, const struct named_value *written,
                                  struct call *call)
{
    struct listing *listing = context;
    for (;;) {
        const char *leased = NULL;
        tally_status status = peek_lease(listing, &leased, call);
        if (status != TALLY_OK || (leased == NULL && written == NULL)) {
            return status;
        }
        int order = leased == NULL ? 1 : written == NULL ? -1 : strcmp(leased, written->name);
        if (order > 0) {
            tally_checkpoint plain = {.name = written->name, .position = (uint64_t)written->value};
            return store_callback_result(listing->visit(listing->context, &plain), "visit", call);
        }
        listing->next++;
        status = visit_leased(listing, leased, order == 0, call);
        if (status != TALLY_OK || order == 0) {
            return status;
        }
    }
}

tally_status tally_checkpoint_survey(tally_store *store, const char *after,
                                     tally_checkpoint_fn visit, void *context, tally_call *caller)
{
    struct call call;
    tally_status status = store_enter(store, &call, caller);
    status = status == TALLY_OK ? store_require(visit != NULL, "visit", &call) : status;
    after = after != NULL ? after : "";
    if (status == TALLY_OK && after[0] != '\0') {
        status = name_check("checkpoint name", after, &call);
    }
    if (status != TALLY_OK) {
        return store_leave(&call, status, caller);
    }
    struct register_range range = {.kind = REGISTER_CHECKPOINT};
    register_range_skip(&range, after);
    struct listing listing = {
        .engine = store->engine, .visit = visit, .context = context, .range = range};
    listing.range.kind = REGISTER_LEASE;
    status = listing_walk(store->engine, range, visit_through, &listing, &call);
    status = status == TALLY_OK ? visit_through(&listing, NULL, &call) : status;
    arena_free(&listing.page.names);
    return store_leave(&call, status, caller);
}
