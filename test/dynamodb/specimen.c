#include "dynamodb/specimen.h"

#include "contract/words.h"

tally_status specimen_restore(struct restore *restore, const char *event_words, uint64_t first,
                              struct call *call)
{
    tally_command events = command(event_words, NULL);
    uint64_t *positions = ARRAY(uint64_t, events.event_count);
    struct batch_builder builder = {0};
    for (size_t i = 0; i < events.event_count; i++) {
        struct buffer record = {0};
        record_encode(&record, &events.events[i], NULL, NULL);
        assert_true(batch_add_record(&builder, buffer_slice(&record)));
        buffer_free(&record);
        positions[i] = first + i;
    }
    struct batch batch = batch_of(&builder);
    tally_status status = restore->engine->ops->restore_records(restore, &batch, positions, call);
    batch_free(&builder);
    return status;
}

tally_command specimen_keyed(void)
{
    tally_event *events = event("Keyed x é | Keyed y");
    set_data(&events[0], "{\"price\":1.10}");
    set_metadata(&events[0], "{\"by\":\"web\"}");
    set_bytes(&events[1], 5);
    return (tally_command){events, 2, NULL};
}

tally_command specimen_big(void)
{
    return bulk("Big z", 1, SPECIMEN_BIG_BYTES);
}
