#include "contract/digests.h"

#include "contract/upgrade.h"

#include "base/buffer.h"

const char *export_text(tally_store *from)
{
    struct buffer buffer = {0};
    OK(tally_export(from, test_write_to_buffer, &buffer, NULL, &call));
    const char *copy = text("%s", buffer_text(&buffer));
    buffer_free(&buffer);
    return copy;
}

static tally_status count_once(tally_store *in, int64_t *value)
{
    return tally_counter_add(in, "keyed", 5, &TALLY_COUNTER_OPTIONS(.key = "k"), value, &call);
}

static tally_status ignore_event(void *context, const tally_event *event)
{
    return TALLY_OK;
}

/* Has a runner handle the newest event, and gives its token. */
static uint64_t token_of_a_run(tally_store *in)
{
    tally_run_state state = TALLY_RUN_STATE();
    uint64_t last = 0;
    OK(tally_last_position(in, &last, &call));
    OK(tally_checkpoint_reset(in, "run", last - 1, &call));
    OK(tally_run(in,
                 &TALLY_RUNNER(.checkpoint = "run", .handle = ignore_event, .until_caught_up = true,
                               .state = &state),
                 &call));
    OK(tally_checkpoint_wait(in, "run", last, &call));
    assert_int_equal(state.handled, 1);
    return state.token;
}

static void assert_is_format_1(tally_store *old)
{
    assert_int_equal(token_of_a_run(old), 0);
    FAILS(TALLY_NOT_READY, tally_checkpoint_skip(old, "run", NULL, &call));
    FAILS(TALLY_NOT_READY, tally_lease_acquire(old, "run", NULL, 0, &(tally_lease){0}, &call));
    FAILS(TALLY_NOT_READY, count_once(old, &(int64_t){0}));
    assert_contains(call.message, "`tally init`");
    FAILS(TALLY_NOT_READY, tally_counter_delete(old, "keyed", &call));
    FAILS(TALLY_NOT_READY, tally_checkpoint_delete(old, "keyed", &call));
}

static void assert_is_format_2(tally_store *upgraded)
{
    for (int i = 0; i < 2; i++) {
        int64_t value = 0;
        OK(count_once(upgraded, &value));
        assert_int_equal(value, 5);
    }
    OK(tally_counter_delete(upgraded, "keyed", &call));
    OK(tally_check(upgraded, NULL, NULL, &call));
}

static void zero(void *count)
{
    *(uint8_t *)count = 0;
}

static tally_status add_one(void *count, const tally_event *counted)
{
    ++*(uint8_t *)count;
    return TALLY_OK;
}

static tally_status encode_count(void *count, const void **bytes, size_t *size)
{
    *bytes = count;
    *size = 1;
    return TALLY_OK;
}

static tally_status decode_count(void *count, const void *bytes, size_t size)
{
    memcpy(count, bytes, size);
    return TALLY_OK;
}

static tally_status propose_twenty(void *context, tally_proposal *proposal)
{
    tally_status status = TALLY_OK;
    for (int i = 0; i < 20 && status == TALLY_OK; i++) {
        status = tally_proposal_add(proposal, event("Counted"));
    }
    return status;
}

/* Format 1 has nowhere to store the snapshot that falls due here. */
static void assert_decides_with_a_snapshot(void)
{
    uint8_t count = 0;
    tally_projection counted = {*query("Counted"), &count, zero, add_one};
    tally_projection_options options =
        TALLY_PROJECTION_OPTIONS(.snapshot = "count", .encode = encode_count,
                                 .decode = decode_count);
    tally_decision decision =
        TALLY_DECISION(.projections = &counted, .projection_count = 1,
                       .projection_options = &options, .decide = propose_twenty);
    for (int i = 0; i < 3; i++) {
        OK(tally_decide(store, &decision, NULL, &call));
        assert_int_equal(count, 20 * i);
    }
    uint64_t removed = 1;
    OK(tally_snapshot_clear(store, &removed, &call));
    assert_int_equal(removed, 0);
}

#define WRITES 6

/* Two of the racers upgrade, and the third writes. */
static tally_status upgrade_or_write(struct racer *racer)
{
    tally_status status = TALLY_OK;
    if (racer->index > 0) {
        tally_store *opened = NULL;
        status = tally_open(racer->context, &TALLY_OPEN_OPTIONS(.initialize = true), &opened,
                            &racer->call);
        tally_close(opened);
        return status;
    }
    tally_event one = {.type = "Beside"};
    for (int i = 0; i < WRITES && status == TALLY_OK; i++) {
        status = tally_counter_next(store, "beside", 1, &racer->value, &racer->call);
        if (status == TALLY_OK) {
            status = tally_append(store, &(tally_command){.events = &one, .event_count = 1}, 1,
                                  NULL, NULL, &racer->call);
        }
    }
    return status;
}

void assert_upgrades_beside_a_writer(const char *url)
{
    store = open_as_it_is(url);
    tally_store *idle = open_as_it_is(url);
    int64_t value = 0;
    OK(tally_checkpoint_advance(store, "old", append("Old"), NULL, &call));
    tally_counter_options one = TALLY_COUNTER_OPTIONS(.has_max = true, .max = 1);
    OK(tally_counter_add(store, "bounded", 1, &one, &value, &call));
    FAILS(TALLY_CONFLICT, tally_counter_add(store, "bounded", 1, &one, &value, &call));
    OK(tally_check(store, NULL, NULL, &call));
    assert_decides_with_a_snapshot();
    assert_is_format_1(store);
    assert_is_format_1(idle);
    append_scattered(store, "scattered", "Old forgotten");
    size_t events = read_events("", NULL).count;

    assert_all_ok(race(3, upgrade_or_write, text("%s", url)), 3);
    assert_int_equal(read_events("", NULL).count, events + WRITES);
    assert_int_equal(counter("beside"), WRITES);
    OK(tally_counter_add(store, "kept", 1, &TALLY_COUNTER_OPTIONS(.key = "k"), &value, &call));
    assert_contains(export_text(idle), "{\"counter_key\":{\"counter\":\"kept\",\"key\":\"k\",");
    assert_int_not_equal(token_of_a_run(idle), 0);
    assert_is_format_2(idle);
    OK(erase_payloads(store, "forgotten"));
    assert_false(has_digest(store, "scattered"));
}

void assert_upgrade_can_be_finished(const char *url, const char *before)
{
    tally_store *found = open_as_it_is(url);
    assert_true(strcmp(export_text(found), before) == 0);
    release(open_store(url));
    assert_true(strcmp(export_text(found), before) == 0);
    assert_is_format_2(found);
    release(found);
}

static tally_status import_text(tally_store *into, const char *export)
{
    struct decoder input = decoder_of(slice_of_text(export));
    return tally_import(into, test_read_from_decoder, &input, NULL, &call);
}

void assert_keys_are_imported_only_after_an_upgrade(const char *url)
{
    tally_store *old = open_as_it_is(url);
    const char *empty = export_text(old);
    append("A");
    OK(count_once(store, &(int64_t){0}));
    const char *export = export_text(store);
    FAILS(TALLY_NOT_READY, import_text(old, export));
    assert_contains(call.message, "`tally init`");
    assert_string_equal(export_text(old), empty);
    open_store(url);
    OK(import_text(old, export));
    assert_string_equal(export_text(old), export);
}
