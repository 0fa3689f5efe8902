/* Buffers, decoders, arenas, base64 and checksums. */
#include <stdalign.h>

#include "base/arena.h"
#include "base/base64.h"
#include "base/hash.h"
#include "support/test.h"

static void numbers_are_little_endian_and_varints_leb128(void **state)
{
    struct buffer buffer = {0};
    buffer_put_u64(&buffer, 0x0102);
    buffer_put_varint(&buffer, 127);
    buffer_put_varint(&buffer, 300);
    assert_int_equal(buffer.size, 11);
    assert_memory_equal(buffer.bytes, "\2\1\0\0\0\0\0\0\x7f\xac\x02", 11);
    buffer_free(&buffer);
}

static void varint_of_any_width_comes_back_and_fails_if_cut(void **state)
{
    for (unsigned bits = 1; bits <= 64; bits++) {
        uint8_t bytes[VARINT_MAX_BYTES];
        uint64_t value = UINT64_MAX >> (64 - bits);
        size_t size = store_varint(bytes, value);
        struct decoder whole = decoder_of((struct slice){bytes, size});
        assert_true(decode_varint(&whole) == value && decoder_done(&whole));
        struct decoder cut = decoder_of((struct slice){bytes, size - 1});
        assert_true(decode_varint(&cut) == 0 && cut.failed);
    }
}

static void decoder_gives_nothing_after_a_failure(void **state)
{
    struct decoder decoder = decoder_of((struct slice){(const uint8_t *)"a\0bc", 4});
    assert_string_equal(decode_string(&decoder), "a");
    assert_false(decoder_done(&decoder));
    assert_string_equal(decode_string(&decoder), "");
    assert_int_equal(decode_byte(&decoder), 0);
    assert_int_equal(decode_bytes(&decoder, UINT64_MAX).size, 0);
    assert_false(decoder_done(&decoder));
}

static void buffer_remembers_a_failure_until_it_is_cleared(void **state)
{
    struct buffer buffer = {0};
    buffer_put_text(&buffer, "kept");
    assert_null(buffer_extend(&buffer, SIZE_MAX - 2));
    buffer_printf(&buffer, "%d", 1);
    assert_true(buffer.failed && buffer.size == 4);
    assert_null(buffer_text(&buffer));

    buffer_clear(&buffer);
    buffer_printf(&buffer, "%0999d", 7);
    assert_int_equal(strlen(buffer_text(&buffer)), 999);
    buffer_free(&buffer);
}

static void arena_hands_out_aligned_zeroed_memory_that_never_moves(void **state)
{
    struct arena arena = {0};
    for (int round = 0; round < 2; round++) {
        char *first = arena_printf(&arena, "%s %d", "first", round);
        for (size_t size = 1; size < MIB; size *= 3) {
            uint8_t *bytes = arena_array(&arena, size, 1);
            assert_int_equal((uintptr_t)bytes % alignof(max_align_t), 0);
            assert_int_equal(bytes[0] | bytes[size - 1], 0);
            memset(bytes, 0xff, size);
        }
        assert_string_equal(first, round == 0 ? "first 0" : "first 1");
        arena_clear(&arena);
        assert_int_equal(arena.size, 0);
    }
    assert_null(arena_array(&arena, SIZE_MAX / 2 + 2, 2));
    arena_free(&arena);
}

static void base64_gives_the_vectors_of_rfc_4648(void **state)
{
    const char *encoded[] = {"", "Zg==", "Zm8=", "Zm9v", "Zm9vYg==", "Zm9vYmE=", "Zm9vYmFy"};
    struct buffer out = {0};
    for (size_t size = 0; size < COUNT_OF(encoded); size++) {
        buffer_clear(&out);
        base64_encode(&out, (struct slice){(const uint8_t *)"foobar", size});
        assert_string_equal(buffer_text(&out), encoded[size]);
        buffer_clear(&out);
        assert_true(base64_decode(&out, slice_of_text(encoded[size])));
        assert_int_equal(out.size, size);
        assert_memory_equal(buffer_text(&out), "foobar", size);
    }
    buffer_free(&out);
}

static void base64_refuses_all_else_and_adds_nothing(void **state)
{
    const char *bad[] = {"Zg",       "Zg=",      "Z===",      "====",     "Zg==Zg==", "Z=g=",
                         "    Zm9v", "Zm9v    ", "Zm9v\nZg=", "Zm9v----", "Zm-_",     "Zm9\xff"};
    struct buffer out = {0};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        if (base64_decode(&out, slice_of_text(bad[i])) || out.size > 0) {
            fail_msg("took \"%s\"", bad[i]);
        }
    }
    buffer_free(&out);
}

static void checksum_fails_for_any_changed_bit_and_another_seed(void **state)
{
    struct buffer buffer = {0};
    buffer_put_text(&buffer, "text");
    checksum_put(&buffer, 7);
    for (size_t bit = 0; bit < 8 * buffer.size; bit++) {
        buffer.bytes[bit / 8] ^= (uint8_t)(1U << bit % 8);
        assert_false(checksum_take(&(struct slice){buffer.bytes, buffer.size}, 7));
        buffer.bytes[bit / 8] ^= (uint8_t)(1U << bit % 8);
    }
    assert_false(checksum_take(&(struct slice){buffer.bytes, buffer.size}, 8));
    assert_false(checksum_take(&(struct slice){buffer.bytes, 7}, 7));
    struct slice bytes = buffer_slice(&buffer);
    assert_true(checksum_take(&bytes, 7));
    assert_int_equal(bytes.size, 4);
    buffer_free(&buffer);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_are_little_endian_and_varints_leb128),
        cmocka_unit_test(varint_of_any_width_comes_back_and_fails_if_cut),
        cmocka_unit_test(decoder_gives_nothing_after_a_failure),
        cmocka_unit_test(buffer_remembers_a_failure_until_it_is_cleared),
        cmocka_unit_test(arena_hands_out_aligned_zeroed_memory_that_never_moves),
        cmocka_unit_test(base64_gives_the_vectors_of_rfc_4648),
        cmocka_unit_test(base64_refuses_all_else_and_adds_nothing),
        cmocka_unit_test(checksum_fails_for_any_changed_bit_and_another_seed),
    };
    test_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
