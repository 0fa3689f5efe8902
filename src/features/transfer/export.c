/* tally_export. The order of its passes is what makes it safe beside writers:
 *
 * 1. Checkpoints, first, so that none is ahead of the events and a restored projection skips none.
 * 2. Events, as of one head.
 * 3. Counters' keys, so that each number that an exported event uses has its key.
 * 4. Counters, last, so that no number that an exported event or key uses is handed out again. */
#include "core/listing.h"
#include "core/store.h"
#include "features/transfer/export_writer.h"

struct register_export {
    struct export_writer *export_writer;
    enum register_kind kind;
};

static tally_status export_register(void *context, const struct named_value *reg, struct call *call)
{
    const struct register_export *export = context;
    return export_writer_add_register(export->export_writer, export->kind, reg, call);
}

static tally_status export_registers(tally_store *store, enum register_kind kind,
                                     struct export_writer *export_writer, struct call *call)
{
    struct register_export export = {.export_writer = export_writer, .kind = kind};
    return listing_walk(store->engine, (struct register_range){.kind = kind}, export_register,
                        &export, call);
}

static tally_status export_scan(struct engine *engine, struct scan *scan,
                                struct export_writer *export_writer, struct call *call)
{
    for (;;) {
        struct record record;
        uint64_t position = 0;
        tally_status status = engine->ops->scan_next(scan, &record, &position, call);
        if (status != TALLY_OK || position == 0) {
            return status;
        }
        struct event_view view;
        record_view(&record, position, &view);
        status = export_writer_add_event(export_writer, &view.event, record_key(&record),
                                         record.request_digest, call);
        if (status != TALLY_OK) {
            return status;
        }
    }
}

static tally_status export_events(struct engine *engine, struct export_writer *export_writer,
                                  struct call *call)
{
    struct scan_request everything = {.through = TALLY_MAX_POSITION, .limit = UINT64_MAX};
    struct scan *scan = NULL;
    tally_status status = engine->ops->scan_open(engine, &everything, &scan, call);
    if (status == TALLY_OK) {
        export_writer->totals->head = scan->head;
        status = export_scan(engine, scan, export_writer, call);
        engine->ops->scan_close(scan);
    }
    return status;
}

static tally_status export_store(tally_store *store, struct export_writer *export_writer,
                                 struct call *call)
{
    tally_status status = export_writer_begin(export_writer, EXPORT_WRITER_VERSION, call);
    if (status == TALLY_OK) {
        status = export_registers(store, REGISTER_CHECKPOINT, export_writer, call);
    }
    if (status == TALLY_OK) {
        status = export_events(store->engine, export_writer, call);
    }
    if (status == TALLY_OK) {
        status = export_registers(store, REGISTER_KEY, export_writer, call);
    }
    if (status == TALLY_OK) {
        status = export_registers(store, REGISTER_COUNTER, export_writer, call);
    }
    char checksum[EXPORT_WRITER_CHECKSUM_BYTES];
    return status == TALLY_OK ? export_writer_end(export_writer, checksum, call) : status;
}

tally_status tally_export(tally_store *store, tally_write_fn write, void *context,
                          tally_totals *totals, tally_call *call)
{
    tally_totals unwanted;
    struct export_writer export_writer = {
        .write = write, .context = context, .totals = totals != NULL ? totals : &unwanted};
    *export_writer.totals = (tally_totals){0};

    struct call inner;
    tally_status status = store_enter(store, &inner, call);
    if (status == TALLY_OK) {
        status = store_require(write != NULL, "write", &inner);
    }
    if (status == TALLY_OK) {
        status = export_store(store, &export_writer, &inner);
    }
    export_writer_free(&export_writer);
    return store_leave(&inner, status, call);
}
