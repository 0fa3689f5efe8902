#include "embedded/gaps.h"

#include "core/store.h"

#define STEP_EVENTS 1000

static void restore_events(struct restore *restore, const tally_event *events, size_t count,
                           struct call *call)
{
    uint64_t positions[STEP_EVENTS];
    struct batch_builder builder = {0};
    struct buffer encoded = {0};
    for (size_t i = 0; i < count; i++) {
        positions[i] = events[i].position;
        buffer_clear(&encoded);
        record_encode(&encoded, &events[i], NULL, NULL);
        assert_true(batch_add_record(&builder, buffer_slice(&encoded)));
    }
    struct batch batch = batch_of(&builder);
    assert_ok(restore->engine->ops->restore_records(restore, &batch, positions, call), *call);
    batch_free(&builder);
    buffer_free(&encoded);
}

void import_with_gaps(tally_store *into, const tally_event *events, size_t count)
{
    const struct engine_ops *ops = into->engine->ops;
    struct call call;
    assert_ok(store_enter(into, &call, NULL), call);
    struct restore *restore = NULL;
    assert_ok(ops->restore_begin(into->engine, &restore, &call), call);
    for (size_t done = 0; done < count; done += STEP_EVENTS) {
        restore_events(restore, events + done, LESSER(count - done, STEP_EVENTS), &call);
    }
    assert_ok(ops->restore_commit(restore, events[count - 1].position, &call), call);
    ops->restore_close(restore, &call);
}
