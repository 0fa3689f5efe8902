#include "internal/held_events.h"

static tally_status spill(struct held_events *held, struct call *call)
{
    tally_status status = held->spool == NULL ? spool_begin(NULL, &held->spool, call) : TALLY_OK;
    if (status == TALLY_OK) {
        struct batch batch = batch_of(&held->newest);
        struct outcome unused;
        status = spool_stage(held->spool, &batch, &unused, call);
    }
    batch_clear(&held->newest);
    return status;
}

tally_status held_add(struct held_events *held, const tally_event *event, struct call *call)
{
    buffer_clear(&held->encoded);
    record_encode(&held->encoded, event, NULL, NULL);
    if (held->encoded.failed || !batch_add_record(&held->newest, buffer_slice(&held->encoded))) {
        return call_no_memory(call);
    }
    return batch_is_full(&held->newest) ? spill(held, call) : TALLY_OK;
}

static tally_status release_batch(const struct batch *batch, held_event_fn *take, void *context,
                                  struct call *call)
{
    tally_status status = TALLY_OK;
    for (size_t i = 0; status == TALLY_OK && i < batch->record_count; i++) {
        struct event_view view;
        record_view(&batch->records[i], 0, &view);
        status = take(context, &view.event, call);
    }
    return status;
}

static tally_status release_spool(struct stream *spool, held_event_fn *take, void *context,
                                  struct call *call)
{
    spool_rewind(spool);
    for (;;) {
        const struct batch *batch = NULL;
        tally_status status = call_check_cancelled(call);
        if (status == TALLY_OK) {
            status = spool_next(spool, &batch, call);
        }
        if (status != TALLY_OK || batch == NULL) {
            return status;
        }
        status = release_batch(batch, take, context, call);
        if (status != TALLY_OK) {
            return status;
        }
    }
}

static void close_spool(struct held_events *held, struct call *call)
{
    if (held->spool != NULL) {
        spool_close(held->spool, call);
        held->spool = NULL;
    }
}

tally_status held_release(struct held_events *held, held_event_fn *take, void *context,
                          struct call *call)
{
    tally_status status = TALLY_OK;
    if (held->spool != NULL) {
        status = release_spool(held->spool, take, context, call);
    }
    if (status == TALLY_OK) {
        struct batch batch = batch_of(&held->newest);
        status = release_batch(&batch, take, context, call);
    }
    close_spool(held, call);
    batch_clear(&held->newest);
    return status;
}

void held_free(struct held_events *held, struct call *call)
{
    close_spool(held, call);
    batch_free(&held->newest);
    buffer_free(&held->encoded);
}
