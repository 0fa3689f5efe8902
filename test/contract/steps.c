/* The steps that many claims share. */
#include <time.h>

#include "base/buffer.h"
#include "contract/suite.h"

int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

tally_status append_if(const char *event_words, const tally_condition *condition)
{
    return APPEND(NULL, command(event_words, condition));
}

uint64_t append(const char *event_words)
{
    OK(append_if(event_words, NULL));
    return receipt.last;
}

tally_status append_event(const tally_event *one)
{
    return APPEND(NULL, {one, 1, NULL});
}

tally_status commit(tally_txn *txn)
{
    return tally_txn_commit(txn, &receipt, &call);
}

struct found drain(tally_cursor *cursor)
{
    tally_event *events = NULL;
    size_t count = 0;
    for (size_t capacity = 0;; count++) {
        const tally_event *next = NULL;
        OK(tally_cursor_next(cursor, &next, &call));
        if (count == capacity) {
            capacity = 4 * capacity + 4;
            tally_event *larger = ARRAY(tally_event, capacity);
            events = count == 0 ? larger : memcpy(larger, events, count * sizeof *events);
        }
        if (next == NULL) {
            return (struct found){events, count, tally_cursor_head(cursor)};
        }
        events[count] = copy_of(next);
    }
}

struct found read_from(tally_store *from, const tally_query *wanted,
                       const tally_read_options *options)
{
    tally_cursor *cursor = NULL;
    OK(tally_read(from, wanted, options, &cursor, &call));
    struct found found = drain(cursor);
    tally_cursor_close(cursor);
    return found;
}

struct found read_events(const char *query_words, const tally_read_options *options)
{
    return read_from(store, query(query_words), options);
}

const char *found_words(struct found found)
{
    return words_of(found.events, found.count);
}

uint64_t head(void)
{
    uint64_t position = UINT64_MAX;
    OK(tally_head(store, &position, &call));
    return position;
}

static void assert_same_bytes(const void *actual, size_t size, const void *expected,
                              size_t expected_size)
{
    assert_int_equal(actual == NULL, expected == NULL);
    assert_int_equal(size, expected_size);
    assert_true(actual == NULL || expected == NULL || memcmp(actual, expected, size) == 0);
}

void assert_same_event(const tally_event *actual, const tally_event *expected)
{
    assert_string_equal(actual->type, expected->type);
    assert_int_equal(actual->tag_count, expected->tag_count);
    for (size_t i = 0; i < expected->tag_count; i++) {
        assert_string_equal(actual->tags[i], expected->tags[i]);
    }
    assert_same_bytes(actual->data, actual->data_size, expected->data, expected->data_size);
    assert_int_equal(actual->data_encoding, expected->data_encoding);
    assert_same_bytes(actual->metadata, actual->metadata_size, expected->metadata,
                      expected->metadata_size);
}

void assert_found(struct found found, tally_command expected)
{
    assert_int_equal(found.count, expected.event_count);
    for (size_t i = 0; i < found.count; i++) {
        assert_same_event(&found.events[i], &expected.events[i]);
        assert_in_range(found.events[i].position, i == 0 ? 1 : found.events[i - 1].position + 1,
                        found.head);
    }
}

int64_t counter_next(const char *name, int64_t delta)
{
    int64_t value = -1;
    OK(tally_counter_next(store, name, delta, &value, &call));
    return value;
}

int64_t counter(const char *name)
{
    int64_t value = -1;
    OK(tally_counter_current(store, name, &value, &call));
    return value;
}

uint64_t checkpoint(const char *name)
{
    uint64_t position = UINT64_MAX;
    OK(tally_checkpoint_get(store, name, &position, &call));
    return position;
}

static tally_status note_register(void *listing, const char *name, int64_t value)
{
    buffer_printf(listing, "%s=%" PRId64 " ", name, value);
    return TALLY_OK;
}

static const char *finish_listing(struct buffer *listing, tally_status status)
{
    const char *result = text("%s", buffer_text(listing));
    buffer_free(listing);
    OK(status);
    return result;
}

const char *counters_of(tally_store *from)
{
    struct buffer listing = {0};
    return finish_listing(&listing, tally_counter_list(from, note_register, &listing, &call));
}

const char *checkpoints_of(tally_store *from)
{
    struct buffer listing = {0};
    return finish_listing(&listing, tally_checkpoint_list(from, note_register, &listing, &call));
}

struct track {
    struct racer *racers;
    tally_status (*run)(struct racer *);
};

static void run_racer(void *context, size_t index)
{
    struct track *track = context;
    track->racers[index].status = track->run(&track->racers[index]);
}

struct racer *race(size_t count, tally_status (*run)(struct racer *), void *context)
{
    tally_store *handles[] = {store, another_handle()};
    struct track track = {ARRAY(struct racer, count), run};
    for (size_t i = 0; i < count; i++) {
        track.racers[i] = (struct racer){i, handles[i % 2], context, TALLY_CALL()};
    }
    test_run_threads(count, run_racer, &track);
    if (handles[1] != store) {
        release(handles[1]);
    }
    return track.racers;
}

size_t winners(const struct racer *racers, size_t count, tally_status loss)
{
    size_t won = 0;
    for (size_t i = 0; i < count; i++) {
        if (racers[i].status == TALLY_OK) {
            won++;
        } else {
            assert_status(racers[i].status, loss, racers[i].call);
        }
    }
    return won;
}

tally_status racer_append(struct racer *racer, tally_command one)
{
    return tally_append(racer->store, &one, 1, NULL, &racer->receipt, &racer->call);
}

bool cancel_after(void *context)
{
    int *asks_left = context;
    *asks_left -= *asks_left > 0;
    return *asks_left == 0;
}
