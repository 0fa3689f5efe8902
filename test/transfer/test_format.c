/* The export's format. What an import does to each engine is in the contract suite. */
#include "base/buffer.h"
#include "core/store.h"
#include "support/test.h"

/* Backups like these exist, so they must never be edited. Their checksums are from sha256sum. */
static const char sample_1[] =
    "{\"tally_export\":1}\n"
    "{\"checkpoint\":{\"name\":\"mailer\",\"position\":3}}\n"
    "{\"event\":{\"position\":3,\"time\":\"2026-01-31T23:59:59.123456Z\",\"type\":\"Opened\","
    "\"tags\":[\"course=c1\"],\"data\":{\"seats\":1.50}}}\n"
    "{\"event\":{\"position\":7,\"time\":\"2026-02-01T00:00:00.000000Z\",\"type\":\"Scanned\","
    "\"tags\":[],\"data_base64\":\"AP8=\",\"metadata\":{\"by\":\"web\"},\"key\":\"k1\",\"seal\":"
    "\"zv2vZKggBCzE44p/KKLNRg==\"}}\n"
    "{\"counter\":{\"name\":\"invoice\",\"value\":-41}}\n"
    "{\"totals\":{\"events\":2,\"counters\":1,\"checkpoints\":1,\"head\":9}}\n"
    "{\"sha256\":\"2fb0f8917317db911bab8b63cd68f2ac2aaaf026ecbc98b522c6bbbe028c346a\"}\n";

static const char sample[] =
    "{\"tally_export\":2}\n"
    "{\"checkpoint\":{\"name\":\"mailer\",\"position\":3}}\n"
    "{\"event\":{\"position\":3,\"time\":\"2026-01-31T23:59:59.123456Z\",\"type\":\"Opened\","
    "\"tags\":[\"course=c1\"],\"data\":{\"seats\":1.50}}}\n"
    "{\"event\":{\"position\":7,\"time\":\"2026-02-01T00:00:00.000000Z\",\"type\":\"Scanned\","
    "\"tags\":[],\"data_base64\":\"AP8=\",\"metadata\":{\"by\":\"web\"},\"key\":\"k1\",\"seal\":"
    "\"zv2vZKggBCzE44p/KKLNRg==\"}}\n"
    "{\"counter_key\":{\"counter\":\"invoice\",\"key\":\"order-7\",\"by\":-1,\"value\":-41}}\n"
    "{\"counter\":{\"name\":\"invoice\",\"value\":-41}}\n"
    "{\"totals\":{\"events\":2,\"counters\":1,\"checkpoints\":1,\"head\":9}}\n"
    "{\"sha256\":\"484ca817374439d2fe4803ed1b842abd0dec426b75811d1b899bb4b066043c1a\"}\n";

static tally_call call;

static tally_status give(void *context, void *bytes, size_t capacity, size_t *size)
{
    struct decoder *text = context;
    *size = LESSER(LESSER(text->left, capacity), 100);
    memcpy(bytes, decode_bytes(text, *size).bytes, *size);
    return TALLY_OK;
}

static tally_status import(tally_store *store, const char *text)
{
    struct decoder input = decoder_of(slice_of_text(text));
    return tally_import(store, give, &input, NULL, &call);
}

/* Imports the sample with `size` bytes at `at` replaced. */
static tally_status import_altered(tally_store *store, size_t at, size_t size, const char *instead)
{
    struct buffer text = {0};
    buffer_printf(&text, "%.*s%s%s", (int)at, sample, instead, sample + at + size);
    tally_status status = import(store, buffer_text(&text));
    buffer_free(&text);
    return status;
}

static void the_sample_comes_back_byte_for_byte(void **state)
{
    struct buffer text = {0};
    assert_ok(import(*state, sample), call);
    assert_ok(tally_export(*state, test_write_to_buffer, &text, NULL, &call), call);
    assert_string_equal(buffer_text(&text), sample);
    buffer_free(&text);
}

static void version_1_comes_back_with_the_same_lines(void **state)
{
    struct buffer text = {0};
    assert_ok(import(*state, sample_1), call);
    assert_ok(tally_export(*state, test_write_to_buffer, &text, NULL, &call), call);
    const char *lines = strchr(sample_1, '\n');
    assert_int_equal(text.size, strlen(sample_1));
    assert_memory_equal(strchr(buffer_text(&text), '\n'), lines,
                        (size_t)(strstr(lines, "sha256") - lines));
    buffer_free(&text);
}

static void the_samples_key_and_head_still_hold(void **state)
{
    const char *metadata = "{\"by\":\"web\"}";
    tally_event event = {"Scanned", NULL, 0, "\0\xff", 2, TALLY_BYTES, metadata, strlen(metadata)};
    tally_command command = {&event, 1};
    tally_receipt receipt;
    assert_ok(import(*state, sample), call);
    assert_ok(
        tally_append(*state, &command, 1, &TALLY_APPEND_OPTIONS(.key = "k1"), &receipt, &call),
        call);
    assert_int_equal(receipt.first, 7);
    assert_ok(tally_append(*state, &command, 1, NULL, &receipt, &call), call);
    assert_int_equal(receipt.first, 10);
}

static void every_truncation_is_refused(void **state)
{
    for (size_t at = 0; at < strlen(sample) - strlen("\n"); at++) {
        assert_status(import_altered(*state, at, strlen(sample) - at, ""), TALLY_INVALID, call);
    }
    assert_ok(import(*state, sample), call);
}

static void every_altered_byte_is_refused(void **state)
{
    for (size_t at = 0; at < strlen(sample); at++) {
        const char other[] = {(char)(sample[at] ^ 1), '\0'};
        if (at == strlen("{\"tally_export\":")) {
            assert_status(import_altered(*state, at, 1, "1"), TALLY_INVALID, call);
        } else if (sample[at + 1] !=
                   '=') { /* before base64's padding, the lowest bit means nothing */
            assert_status(import_altered(*state, at, 1, other), TALLY_INVALID, call);
        }
    }
    assert_ok(import(*state, sample), call);
}

static void every_lost_or_repeated_line_is_refused(void **state)
{
    for (size_t at = 0, size; at < strlen(sample); at += size) {
        char line[sizeof sample] = "";
        size = strcspn(sample + at, "\n") + 1;
        memcpy(line, sample + at, size);
        assert_status(import_altered(*state, at, size, ""), TALLY_INVALID, call);
        assert_status(import_altered(*state, at, 0, line), TALLY_INVALID, call);
    }
    assert_ok(import(*state, sample), call);
}

static void a_newer_format_is_refused_as_such(void **state)
{
    assert_status(import(*state, "{\"tally_export\":3,\"new\":true}"), TALLY_UNSUPPORTED, call);
    assert_contains(call.message, "version 3");
}

static int64_t whole_second_us(const struct host *host)
{
    return 1767225600 * SECOND_US;
}

/* A cut takes such a time for another store's. */
static void no_append_gets_a_whole_millisecond(void **state)
{
    struct host host = host_system;
    host.wall_us = whole_second_us;
    tally_store *store = NULL;
    struct buffer export = {0};
    tally_command command = {&(tally_event){.type = "A"}, 1, NULL};
    call = TALLY_CALL();
    assert_ok(store_open_on(&host, "memory:", NULL, &store, &call), call);
    assert_ok(tally_append(store, &command, 1, NULL, NULL, &call), call);
    assert_ok(tally_export(store, test_write_to_buffer, &export, NULL, &call), call);
    assert_contains(buffer_text(&export), "2026-01-01T00:00:00.000001Z");
    buffer_free(&export);
    tally_close(store);
}

static int open_store(void **state)
{
    call = TALLY_CALL();
    return (int)tally_open("memory:", NULL, (tally_store **)state, &call);
}

static int close_store(void **state)
{
    tally_close(*state);
    return 0;
}

#define WITH_STORE(test) cmocka_unit_test_setup_teardown(test, open_store, close_store)

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        WITH_STORE(the_sample_comes_back_byte_for_byte),
        WITH_STORE(version_1_comes_back_with_the_same_lines),
        WITH_STORE(the_samples_key_and_head_still_hold),
        WITH_STORE(every_truncation_is_refused),
        WITH_STORE(every_altered_byte_is_refused),
        WITH_STORE(every_lost_or_repeated_line_is_refused),
        WITH_STORE(a_newer_format_is_refused_as_such),
        cmocka_unit_test(no_append_gets_a_whole_millisecond),
    };
    test_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
