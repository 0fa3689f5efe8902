/* tally_export. The order of its passes is what makes it safe beside writers:
 *
 * 1. Checkpoints, first, so that none is ahead of the events and a restored projection skips none.
 * 2. Events, as of one head.
 * 3. Counters' keys, so that each number that an exported event uses has its key.
 * 4. Counters, last, so that no number that an exported event or key uses is handed out again.
 *
 * Registers have no history. So a continuation has them all, which also tells of those that were
 * deleted; and an export of an earlier log has them as they are now, which keeps 3 and 4, but for
 * checkpoints above its end, which come down to keep 1. */
#include "core/listing.h"
#include "core/store.h"
#include "features/erasure/erasure.h"
#include "features/transfer/cut.h"
#include "features/transfer/export_writer.h"
#include "features/transfer/walk.h"

struct export
{
    tally_store *store;
    struct engine *engine;
    struct export_writer export_writer;
    struct export_header header;
    uint64_t through;
    enum register_kind kind; /* of the pass under way */
};

static tally_status export_register(void *context, const struct named_value *reg, struct call *call)
{
    struct export *export = context;
    struct named_value written = *reg;
    if (export->kind == REGISTER_CHECKPOINT) {
        written.value = LESSER(reg->value, (int64_t)(export->through));
    }
    return export_writer_add_register(&export->export_writer, export->kind, &written, call);
}

static tally_status export_registers(struct export *export, enum register_kind kind,
                                     struct call *call)
{
    export->kind = kind;
    return listing_walk(export->engine, (struct register_range){.kind = kind}, export_register,
                        export, call);
}

static tally_status export_event(void *context, const struct record *record, uint64_t position,
                                 struct call *call)
{
    struct export *export = context;
    return export_writer_add_event(&export->export_writer, record, position, call);
}

static tally_status export_store(struct export *export, struct call *call)
{
    struct scan_request events = {
        .after = export->header.after, .through = export->through, .limit = UINT64_MAX};
    tally_status status = export_writer_begin(&export->export_writer, &export->header, call);
    if (status == TALLY_OK) { /* 1 */
        status = export_registers(export, REGISTER_CHECKPOINT, call);
    }
    if (status == TALLY_OK) { /* 2 */
        status = walk_records(export->engine, &events, export_event, export,
                              &export->export_writer.totals->head, call);
    }
    if (status == TALLY_OK) { /* 3 */
        status = export_registers(export, REGISTER_KEY, call);
    }
    if (status == TALLY_OK) { /* 4 */
        status = export_registers(export, REGISTER_COUNTER, call);
    }
    char checksum[EXPORT_WRITER_CHECKSUM_BYTES];
    return status == TALLY_OK ? export_writer_end(&export->export_writer, checksum, call) : status;
}

static tally_status plan_continuation(struct export *export, uint64_t after, struct call *call)
{
    struct export_header *header = &export->header;
    header->continues = true;
    header->after = after;
    header->time_us = call->host->wall_us(call->host);
    uint64_t head = 0;
    tally_status status = walk_find_head(export->engine, &head, call);
    if (status == TALLY_OK) {
        status = position_check("the export's after", after, head, call);
    }
    return status == TALLY_OK ? anchor_read(export->engine, after, &header->anchor, call) : status;
}

static tally_status plan(struct export *export, const tally_export_options *given,
                         struct call *call)
{
    tally_export_options options;
    tally_status status =
        store_take_sized("tally_export_options", given, &options, sizeof options, call);
    if (status != TALLY_OK) {
        return status;
    }
    if (!options.has_after && options.after != 0) {
        return call_fail(call, TALLY_INVALID, "after is set without has_after");
    }
    if (options.has_after && options.before != 0) {
        return call_fail(call, TALLY_INVALID,
                         "an export cannot have both after and before, since it would leave out "
                         "later erasures of earlier events");
    }
    if (options.has_after) {
        return plan_continuation(export, options.after, call);
    }
    if (options.before == 0) {
        return TALLY_OK;
    }
    /* The record of an unfinished erasure may lie above the cut, and its events below. */
    status = cut_find(export->engine, options.before, &export->through, call);
    return status == TALLY_OK ? erasure_require_finished(export->store, call) : status;
}

tally_status tally_export_part(tally_store *store, const tally_export_options *options,
                               tally_write_fn write, void *context, tally_totals *totals,
                               tally_call *call)
{
    tally_totals unwanted;
    struct export export = {
        .export_writer = {.write = write,
                          .context = context,
                          .totals = totals != NULL ? totals : &unwanted},
        .header = {.version = EXPORT_WRITER_VERSION},
        .through = TALLY_MAX_POSITION,
    };
    *export.export_writer.totals = (tally_totals){0};

    struct call inner;
    tally_status status = store_enter(store, &inner, call);
    if (status == TALLY_OK) {
        export.store = store;
        export.engine = store->engine;
        status = store_require(write != NULL, "write", &inner);
    }
    if (status == TALLY_OK) {
        status = plan(&export, options, &inner);
    }
    if (status == TALLY_OK) {
        status = export_store(&export, &inner);
    }
    export_writer_free(&export.export_writer);
    return store_leave(&inner, status, call);
}

tally_status tally_export(tally_store *store, tally_write_fn write, void *context,
                          tally_totals *totals, tally_call *call)
{
    return tally_export_part(store, NULL, write, context, totals, call);
}
