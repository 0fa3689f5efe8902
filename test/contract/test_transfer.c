/* Export and import. */
#include "base/buffer.h"
#include "contract/suite.h"

struct file {
    char *bytes;
    size_t size;
    tally_totals totals;
};

static tally_status try_export(tally_store *from, struct file *file, tally_call *with)
{
    struct buffer buffer = {0};
    tally_status status = tally_export(from, test_write_to_buffer, &buffer, &file->totals, with);
    file->bytes = text("%s", buffer_text(&buffer));
    file->size = buffer.size;
    buffer_free(&buffer);
    return status;
}

static struct file export_of(tally_store *from)
{
    struct file file = {0};
    OK(try_export(from, &file, &call));
    return file;
}

struct source {
    struct file file;
    size_t at;
    tally_status (*before_the_end)(struct source *source); /* optional */
    tally_store *target;
};

/* Hands over awkward pieces, as a pipe would. */
static tally_status read_from_source(void *context, void *bytes, size_t capacity, size_t *size)
{
    struct source *source = context;
    size_t left = source->file.size - source->at;
    if (left == 1 && source->before_the_end != NULL) {
        tally_status status = source->before_the_end(source);
        if (status != TALLY_OK) {
            return status;
        }
    }
    *size = LESSER(LESSER(capacity, 1 + source->at % 977), left > 1 ? left - 1 : left);
    memcpy(bytes, source->file.bytes + source->at, *size);
    source->at += *size;
    return TALLY_OK;
}

static tally_status import(tally_store *into, struct file file)
{
    return tally_import(into, read_from_source, &(struct source){file}, NULL, &call);
}

static void fill(void)
{
    tally_event *events = event("A x \"é\\ | B | C x | D");
    set_data(&events[0], "[1.10,\"\\ud800\\u00e9\\/\",{\"a\":1,\"a\":2}]");
    set_metadata(&events[0], "null");
    set_bytes(&events[1], 300);
    set_bytes(&events[3], 0);
    OK(APPEND(NULL, {events, 4, NULL}));
    FAILS(TALLY_CONFLICT, append_if("Refused", unless("x", 0)));
    OK(APPEND(KEY("k"), command("E y | F y", NULL)));
    counter_next("lowest", INT64_MIN);
    counter_next("zero", 0);
    OK(tally_checkpoint_advance(store, "p", receipt.first, NULL, &call));
}

static void assert_same_log(struct found actual, struct found expected)
{
    assert_found(actual, (tally_command){expected.events, expected.count, NULL});
    for (size_t i = 0; i < expected.count; i++) {
        assert_int_equal(actual.events[i].position, expected.events[i].position);
        assert_int_equal(actual.events[i].time_us, expected.events[i].time_us);
    }
}

static void assert_is_copy(tally_store *copy)
{
    struct found original = read_events("", NULL);
    struct found copied = read_from(copy, NULL, NULL);
    assert_same_log(copied, original);
    assert_int_equal(copied.head, original.head);
    assert_same_log(read_from(copy, query("x | E"), NULL), read_events("x | E", NULL));
    assert_string_equal(counters_of(copy), counters_of(store));
    assert_string_equal(checkpoints_of(copy), checkpoints_of(store));
}

static void assert_is_empty(tally_store *target)
{
    assert_int_equal(read_from(target, NULL, NULL).count, 0);
    assert_string_equal(counters_of(target), "");
    assert_string_equal(checkpoints_of(target), "");
}

CLAIM(transfer_keeps_positions_times_keys_counters_and_checkpoints)
{
    fill();
    tally_receipt keyed = receipt;
    struct file file = export_of(store);
    tally_totals expected = {.events = 6, .counters = 2, .checkpoints = 1, .head = head()};
    assert_memory_equal(&file.totals, &expected, sizeof expected);

    tally_store *copy = open_store(other_url());
    tally_totals totals = {0};
    OK(tally_import(copy, read_from_source, &(struct source){file}, &totals, &call));
    assert_memory_equal(&totals, &expected, sizeof expected);
    assert_is_copy(copy);

    store = copy;
    OK(APPEND(KEY("k"), command("E y | F y", NULL)));
    assert_true(receipt.repeated && receipt.first == keyed.first && receipt.last == keyed.last);
    FAILS(TALLY_INVALID, APPEND(KEY("k"), command("G", NULL)));
    FAILS(TALLY_CONFLICT, append_if("G", unless("x", 0)));
    assert_true(append("G") > expected.head);
}

CLAIM(transfer_of_a_long_log_goes_to_another_engine_and_back)
{
    for (size_t i = 0; i < scaled(4, 2); i++) {
        OK(APPEND(NULL, bulk(text("A x t%zu", i), scaled(6000, 100), 100)));
        FAILS(TALLY_CONFLICT, append_if("Refused", unless("x", 0)));
    }
    tally_store *elsewhere = open_store("memory:");
    OK(import(elsewhere, export_of(store)));
    tally_store *back = open_store(other_url());
    OK(import(back, export_of(elsewhere)));
    assert_is_copy(back);
    store = back;
}

CLAIM(transfer_of_an_empty_store_gives_an_empty_store)
{
    OK(import(store, export_of(store)));
    assert_is_empty(store);
    assert_int_equal(append("A"), 1);
}

CLAIM(import_refuses_a_store_that_holds_anything)
{
    struct file empty = export_of(store);
    append("A");
    FAILS(TALLY_INVALID, import(store, empty));
    assert_log("A");

    store = open_store(other_url());
    counter_next("n", 1);
    FAILS(TALLY_INVALID, import(store, empty));
    assert_int_equal(counter("n"), 1);
}

static struct file without(struct file file, size_t from, size_t to)
{
    file.bytes = text("%.*s%s", (int)from, file.bytes, file.bytes + to);
    file.size -= to - from;
    return file;
}

CLAIM(import_refuses_a_file_cut_short_or_altered_and_leaves_the_store_empty)
{
    fill();
    struct file file = export_of(store);
    tally_store *target = open_store(other_url());
    size_t line = 0;
    for (size_t from = 0, to = 0; from < file.size; from = to, line++) {
        to = from + strcspn(file.bytes + from, "\n") + 1;
        if (line % scaled(1, 8) == 0) {
            FAILS(TALLY_INVALID, import(target, without(file, from, file.size)));
            FAILS(TALLY_INVALID, import(target, without(file, (from + to) / 2, file.size)));
            FAILS(TALLY_INVALID, import(target, without(file, from, to)));
        }
    }
    struct file altered = without(file, 0, 0);
    strstr(altered.bytes, "1.10")[0] = '2';
    FAILS(TALLY_INVALID, import(target, altered));
    assert_is_empty(target);

    OK(import(target, file));
    assert_is_copy(target);
}

static tally_status try_the_target_then_fail(struct source *source)
{
    tally_cursor *cursor = NULL;
    int64_t value = 0;
    tally_call other = TALLY_CALL();
    assert_status(tally_read(source->target, NULL, NULL, &cursor, &other), TALLY_NOT_READY, other);
    assert_status(tally_append(source->target, COMMANDS(command("A", NULL)), NULL, NULL, &other),
                  TALLY_NOT_READY, other);
    assert_status(tally_counter_next(source->target, "n", 1, &value, &other), TALLY_NOT_READY,
                  other);
    return TALLY_IO;
}

CLAIM(import_under_way_keeps_others_out_and_can_be_run_again_if_it_fails)
{
    fill();
    OK(APPEND(NULL, bulk("A x", scaled(10000, 10), 8)));
    tally_store *target = open_store(other_url());
    struct source source = {export_of(store), 0, try_the_target_then_fail, target};
    FAILS(TALLY_IO, tally_import(target, read_from_source, &source, NULL, &call));
    OK(import(target, source.file));
    assert_is_copy(target);
    store = target;
}

static tally_status refuse_to_write(void *context, const void *bytes, size_t size)
{
    return TALLY_IO;
}

CLAIM(export_ends_with_the_failure_of_its_output)
{
    FAILS(TALLY_IO, tally_export(store, refuse_to_write, NULL, NULL, &call));
}

#define MOST_EXPORTS 8

struct backups {
    struct file files[MOST_EXPORTS];
    atomic_bool done;
};

/* The writer counts, appends and then checkpoints, as an application would. */
static tally_status export_or_write(struct racer *racer)
{
    struct backups *backups = racer->context;
    tally_status status = TALLY_OK;
    if (racer->index == 0) {
        for (size_t i = 0; i < scaled(MOST_EXPORTS, 2) && status == TALLY_OK; i++) {
            status = try_export(racer->store, &backups->files[i], &racer->call);
        }
        backups->done = true;
    }
    while (!backups->done && status == TALLY_OK && racer->value < 2000) {
        status = tally_counter_next(racer->store, "n", 2, &racer->value, &racer->call);
        if (status == TALLY_OK) {
            status = racer_append(racer, command("A x | B", NULL));
        }
        if (status == TALLY_OK) {
            status = tally_checkpoint_advance(racer->store, "p", racer->receipt.last, NULL,
                                              &racer->call);
        }
    }
    return status;
}

CLAIM(export_beside_writers_has_whole_appends_no_newer_checkpoint_and_no_older_counter)
{
    OK(APPEND(NULL, bulk("Old", scaled(2000, 2), 8)));
    struct backups backups = {0};
    assert_all_ok(race(3, export_or_write, &backups), 3);
    for (size_t i = 0; i < scaled(MOST_EXPORTS, 2); i++) {
        store = open_store("memory:");
        OK(import(store, backups.files[i]));
        struct found written = read_events("A B", NULL);
        assert_int_equal(written.count % 2, 0);
        assert_true(counter("n") >= (int64_t)written.count);
        assert_true(checkpoint("p") <= written.head);
    }
}
