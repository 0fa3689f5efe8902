/* tally_export. The order of its three passes is what makes it safe beside writers:
 *
 * 1. Checkpoints, first, so that none is ahead of the events and a restored projection skips none.
 * 2. Events, as of one head.
 * 3. Counters, last, so that no number that an exported event uses is handed out again. */
#include "core/store.h"
#include "features/transfer/export_writer.h"

struct cell_export {
    struct transcript *transcript;
    enum cell_kind kind;
    struct call *call;
};

static tally_status export_cell(void *context, const char *name, int64_t value)
{
    const struct cell_export *export = context;
    return transcript_add_cell(export->transcript, export->kind, &(struct cell){name, value},
                               export->call);
}

static tally_status export_cells(tally_store *store, enum cell_kind kind,
                                 struct transcript *transcript, struct call *call)
{
    struct cell_export export = {transcript, kind, call};
    return store_list_cells(store, kind, "", export_cell, &export, call);
}

static tally_status export_scan(struct engine *engine, struct scan *scan,
                                struct transcript *transcript, struct call *call)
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
        status =
            transcript_add_event(transcript, &view.event, record_key(&record), record.seal, call);
        if (status != TALLY_OK) {
            return status;
        }
    }
}

static tally_status export_events(struct engine *engine, struct transcript *transcript,
                                  struct call *call)
{
    struct scan_request everything = {.through = TALLY_MAX_POSITION, .limit = UINT64_MAX};
    struct scan *scan = NULL;
    tally_status status = engine->ops->scan_open(engine, &everything, &scan, call);
    if (status == TALLY_OK) {
        transcript->totals->head = scan->head;
        status = export_scan(engine, scan, transcript, call);
        engine->ops->scan_close(scan);
    }
    return status;
}

static tally_status export_store(tally_store *store, struct transcript *transcript,
                                 struct call *call)
{
    tally_status status = transcript_begin(transcript, call);
    if (status == TALLY_OK) {
        status = export_cells(store, CELL_CHECKPOINT, transcript, call);
    }
    if (status == TALLY_OK) {
        status = export_events(store->engine, transcript, call);
    }
    if (status == TALLY_OK) {
        status = export_cells(store, CELL_COUNTER, transcript, call);
    }
    char checksum[TRANSCRIPT_CHECKSUM_BYTES];
    return status == TALLY_OK ? transcript_end(transcript, checksum, call) : status;
}

tally_status tally_export(tally_store *store, tally_write_fn write, void *context,
                          tally_totals *totals, tally_call *call)
{
    tally_totals unwanted;
    struct transcript transcript = {write, context, totals != NULL ? totals : &unwanted};
    *transcript.totals = (tally_totals){0};

    struct call inner;
    tally_status status = store_enter(store, &inner, call);
    if (status == TALLY_OK) {
        status = store_require(write != NULL, "write", &inner);
    }
    if (status == TALLY_OK) {
        status = export_store(store, &transcript, &inner);
    }
    transcript_free(&transcript);
    return store_leave(&inner, status, call);
}
