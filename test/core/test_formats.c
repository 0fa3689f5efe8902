/* The formats that every engine stores. They are permanent: the bytes and hashes here were worked
 * out from the headers' descriptions, apart from the code, and must never change. */
#include "core/idempotency.h"
#include "format/chunk.h"
#include "format/term.h"
#include "support/test.h"

static const tally_event paid = {"Paid", (const char *[]){"a", "b"}, 2, "42", 2, TALLY_JSON, "null",
                                 4,      .time_us = 0x0102};
static const uint8_t paid_record[28] = "\x1b\x05\x02\x01\0\0\0\0\0\0Paid\0\2a\0b\0\00242\4null";

static struct call call;

static void record_has_its_documented_bytes(void **state)
{
    struct buffer out = {0};
    record_encode(&out, &paid, NULL, NULL);
    assert_int_equal(out.size, sizeof paid_record);
    assert_memory_equal(out.bytes, paid_record, sizeof paid_record);
    buffer_free(&out);
}

static void record_carries_a_key_and_digest_that_users_do_not_see(void **state)
{
    struct buffer out = {0};
    const uint8_t request_digest[RECORD_DIGEST_BYTES] = "0123456789abcdef";
    record_encode(&out, &(tally_event){"T", .data = "", .data_encoding = TALLY_BYTES}, "k",
                  request_digest);
    assert_int_equal(out.size, 33);
    assert_memory_equal(out.bytes, "\x20\x0b\0\0\0\0\0\0\0\0T\0\1\1k\0\0000123456789abcdef", 33);

    struct decoder input = decoder_of(buffer_slice(&out));
    struct record record;
    assert_true(record_decode(&input, &record));
    assert_string_equal(record_key(&record), "k");
    struct event_view view;
    record_view(&record, 1, &view);
    assert_int_equal(view.event.tag_count, 0);
    assert_non_null(view.event.data);
    buffer_free(&out);
}

static bool decodes(const uint8_t *bytes, size_t size)
{
    struct decoder input = {bytes, size};
    return record_decode(&input, &(struct record){0});
}

static void record_that_is_cut_or_has_an_unknown_flag_is_malformed(void **state)
{
    uint8_t bytes[sizeof paid_record];
    memcpy(bytes, paid_record, sizeof bytes);
    assert_true(decodes(bytes, sizeof bytes));
    bytes[1] |= 64;
    assert_false(decodes(bytes, sizeof bytes));
    bytes[1] = paid_record[1];
    for (size_t size = 1; size < sizeof bytes; size++) {
        assert_false(decodes(paid_record, size));
        bytes[0] = (uint8_t)(size - 1);
        assert_false(decodes(bytes, size));
    }
}

static void chunk_has_its_documented_trailer_and_opens_only_at_its_position(void **state)
{
    struct buffer out = {0};
    record_encode(&out, &paid, NULL, NULL);
    record_encode(&out, &paid, NULL, NULL);
    chunk_finish(&out, 10, 2, 3);
    assert_int_equal(out.size, 2 * sizeof paid_record + CHUNK_TRAILER_BYTES);
    assert_int_equal(load_u64(out.bytes + out.size - 16), 0x30002);
    assert_int_equal(load_u64(out.bytes + out.size - 8), 0xe7308cfc243910e3);

    struct chunk chunk;
    assert_ok(chunk_open(buffer_slice(&out), 10, &chunk, &call), call);
    assert_ok(chunk_open_by_last(buffer_slice(&out), 11, &chunk, &call), call);
    assert_true(chunk.first == 10 && chunk.count == 2 && chunk.gap == 3);
    assert_status(chunk_open(buffer_slice(&out), 11, &chunk, &call), TALLY_DAMAGED, call);
    assert_contains(call.message, "position 11");
    for (size_t size = 0; size < out.size; size++) {
        assert_status(chunk_open_by_last((struct slice){out.bytes, size}, 11, &chunk, &call),
                      TALLY_DAMAGED, call);
    }
    buffer_free(&out);
}

static void terms_have_their_documented_hashes(void **state)
{
    assert_int_equal(term_of_type("Paid"), 0x6c44c1be52ac5ac7);
    assert_int_equal(term_of_tag("order=é"), 0x845e78dca69583d8);
}

static void digest_has_its_documented_hash(void **state)
{
    struct key key;
    struct buffer scratch = {0};
    assert_ok(key_init(&key, "any", &call), call);
    assert_true(key_absorb(&key, &paid, &scratch) && key_absorb(&key, &paid, &scratch));
    assert_memory_equal(key.request_digest,
                        "\x49\x40\x5d\x2f\x9f\x51\x5f\x75\x8b\xc3\x49\x13\x20\x49\x6f\x1f",
                        RECORD_DIGEST_BYTES);
    buffer_free(&scratch);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(record_has_its_documented_bytes),
        cmocka_unit_test(record_carries_a_key_and_digest_that_users_do_not_see),
        cmocka_unit_test(record_that_is_cut_or_has_an_unknown_flag_is_malformed),
        cmocka_unit_test(chunk_has_its_documented_trailer_and_opens_only_at_its_position),
        cmocka_unit_test(terms_have_their_documented_hashes),
        cmocka_unit_test(digest_has_its_documented_hash),
    };
    test_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
