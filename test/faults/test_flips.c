/* One part of a closed store's file after another is damaged. Each question is then answered as
 * before or refused; and if any is refused, `check` must not call the store sound. */
#include <stdio.h>

#include "base/hash.h"
#include "faults/disk.h"
#include "faults/scene.h"

#define PAGE_BYTES 4096

/* Fills `answer`, which after a failure holds what came before that. */
typedef tally_status question_fn(tally_store *store, struct buffer *answer, tally_call *call);

static tally_status ask(tally_store *store, const tally_query_item *item, bool backwards,
                        struct buffer *answer, tally_call *call)
{
    tally_cursor *cursor = NULL;
    const tally_event *event = NULL;
    tally_status status = tally_read(store, &(tally_query){item, item != NULL},
                                     &TALLY_READ_OPTIONS(.backwards = backwards), &cursor, call);
    while (status == TALLY_OK && (status = tally_cursor_next(cursor, &event, call)) == TALLY_OK &&
           event != NULL) {
        uint64_t digest = hash64((struct slice){event->data, event->data_size},
                                 event->position ^ (uint64_t)event->time_us);
        for (size_t i = 0; i < event->tag_count; i++) {
            digest = hash64(slice_of_text(event->tags[i]), digest);
        }
        buffer_put_u64(answer, hash64(slice_of_text(event->type), digest));
    }
    if (status == TALLY_OK) {
        buffer_put_u64(answer, tally_cursor_head(cursor));
    }
    tally_cursor_close(cursor);
    return status;
}

static tally_status all_events(tally_store *store, struct buffer *answer, tally_call *call)
{
    return ask(store, NULL, false, answer, call);
}

static tally_status one_step(tally_store *store, struct buffer *answer, tally_call *call)
{
    tally_query_item item = {.tags = (const char *[]){"0.2"}, .tag_count = 1};
    return ask(store, &item, false, answer, call);
}

static tally_status a_sixth(tally_store *store, struct buffer *answer, tally_call *call)
{
    tally_query_item item = {(const char *[]){"Odd"}, 1, (const char *[]){"third=1"}, 1};
    return ask(store, &item, true, answer, call);
}

static tally_status put_register(void *answer, const char *name, int64_t value)
{
    buffer_put_string(answer, name);
    buffer_put_u64(answer, (uint64_t)value);
    return TALLY_OK;
}

static tally_status checkpoints(tally_store *store, struct buffer *answer, tally_call *call)
{
    return tally_checkpoint_list(store, put_register, answer, call);
}

static tally_status next_number(tally_store *store, struct buffer *answer, tally_call *call)
{
    int64_t value = 0;
    tally_status status = tally_counter_next(store, "n", 1, &value, call);
    return status == TALLY_OK ? put_register(answer, "n", value) : status;
}

static tally_status stale_append(tally_store *store, struct buffer *answer, tally_call *call)
{
    tally_query_item item = {.tags = (const char *[]){"0.0"}, .tag_count = 1};
    tally_command command = {&(tally_event){"Stale"}, 1, &(tally_condition){{&item, 1}, 0}};
    tally_status status = tally_append(store, &command, 1, NULL, NULL, call);
    assert_int_not_equal(status, TALLY_OK);
    return status == TALLY_CONFLICT ? TALLY_OK : status;
}

static tally_status new_append(tally_store *store, struct buffer *answer, tally_call *call)
{
    tally_receipt receipt;
    tally_status status =
        tally_append(store, &(tally_command){&(tally_event){"New"}, 1}, 1, NULL, &receipt, call);
    return status == TALLY_OK ? put_register(answer, "position", (int64_t)receipt.first) : status;
}

static question_fn *const questions[] = {all_events,  one_step,     a_sixth,   checkpoints,
                                         next_number, stale_append, new_append};

/* The questions from here on write. A header that says "read-only" may refuse only them. */
#define FIRST_WRITE 4

struct specimen {
    char path[TEST_PATH_BYTES];
    struct buffer sound_file;
    struct buffer answers[COUNT_OF(questions)];
    size_t damaged;
    size_t noticed;
};

static void prepare(struct specimen *specimen, size_t bulk_events, size_t steps)
{
    *specimen = (struct specimen){0};
    test_fresh_path(specimen->path);
    struct ledger *ledger = ledger_create(bulk_events);
    tally_store *store = scene_open(specimen->path);
    scene_write(ledger, store, 0, steps);
    tally_close(store);
    ledger_destroy(ledger);
    file_load(specimen->path, "", &specimen->sound_file);

    tally_call call = TALLY_CALL();
    store = scene_open(specimen->path);
    for (size_t i = 0; i < COUNT_OF(questions); i++) {
        assert_ok(questions[i](store, &specimen->answers[i], &call), call);
    }
    tally_close(store);
}

static void conclude(struct specimen *specimen)
{
    print_message("%zu damaged files, of which %zu were refused in some part\n", specimen->damaged,
                  specimen->noticed);
    assert_true(specimen->noticed > 0);
    buffer_free(&specimen->sound_file);
    for (size_t i = 0; i < COUNT_OF(questions); i++) {
        buffer_free(&specimen->answers[i]);
    }
}

static bool starts_with(const struct buffer *whole, const struct buffer *part)
{
    return part->size == 0 ||
           (part->size <= whole->size && memcmp(whole->bytes, part->bytes, part->size) == 0);
}

static void question(struct specimen *specimen, struct slice file, size_t offset)
{
    store_remove(specimen->path);
    file_save(specimen->path, "", file);
    tally_call call = TALLY_CALL();
    tally_store *store = NULL;
    bool sound = tally_open(specimen->path, NULL, &store, &call) == TALLY_OK &&
                 tally_check(store, NULL, NULL, &call) == TALLY_OK;
    specimen->damaged++;
    specimen->noticed += !sound;
    struct buffer answer = {0};
    for (size_t i = 0; store != NULL && i < COUNT_OF(questions); i++) {
        buffer_clear(&answer);
        tally_status status = questions[i](store, &answer, &call);
        if (!starts_with(&specimen->answers[i], &answer) ||
            (status == TALLY_OK && answer.size != specimen->answers[i].size)) {
            fail_msg("damage at byte %zu: a wrong answer to question %zu", offset, i);
        }
        bool excused = status == TALLY_IO && i >= FIRST_WRITE && offset < 100;
        if (status != TALLY_OK && !excused && (sound || status != TALLY_DAMAGED)) {
            fail_msg("damage at byte %zu, %s by the check: question %zu gives %s: %s", offset,
                     sound ? "missed" : "found", i, tally_status_name(status), call.message);
        }
    }
    buffer_free(&answer);
    tally_close(store);
}

/* Most of a page is events under a checksum. Its ends, where SQLite keeps its structure, matter
 * more and are tried more densely. */
static void flip_bytes(struct specimen *specimen, size_t edge_stride, size_t stride)
{
    uint64_t random = 1;
    struct slice file = buffer_slice(&specimen->sound_file);
    for (size_t offset = 0; offset < file.size; offset++) {
        size_t in_page = offset % PAGE_BYTES;
        bool at_edge = in_page < (offset < PAGE_BYTES ? 128 : 24) || in_page >= PAGE_BYTES - 64;
        if (test_random_below(&random, at_edge ? edge_stride : stride) == 0) {
            uint8_t bits =
                (uint8_t)(test_random_below(&random, 2) == 0 ? 1U << test_random_below(&random, 8)
                                                             : 1 + test_random_below(&random, 255));
            specimen->sound_file.bytes[offset] ^= bits;
            question(specimen, file, offset);
            specimen->sound_file.bytes[offset] ^= bits;
        }
    }
}

static void flipped_byte_in_a_small_store_is_never_returned_as_data(void **state)
{
    struct specimen specimen;
    prepare(&specimen, 100, STEP_KINDS + STEP_STREAMED);
    flip_bytes(&specimen, sweep_stride(4), sweep_stride(300));
    conclude(&specimen);
}

static void flipped_byte_in_an_indexed_store_is_never_returned_as_data(void **state)
{
    struct specimen specimen;
    prepare(&specimen, INDEXED_BULK_EVENTS, 2 * STEP_KINDS + STEP_STREAMED);
    flip_bytes(&specimen, sweep_stride(400), sweep_is_full() ? 100 : 40000);
    conclude(&specimen);
}

static void page_that_is_wiped_or_misplaced_is_never_returned_as_data(void **state)
{
    struct specimen specimen;
    prepare(&specimen, 100, STEP_KINDS + STEP_STREAMED);
    struct slice sound = buffer_slice(&specimen.sound_file);
    struct buffer file = {0};
    uint64_t random = 1;
    for (size_t to = 0; to < sound.size; to += PAGE_BYTES) {
        for (size_t from = 0; from < sound.size; from += PAGE_BYTES) {
            buffer_clear(&file);
            buffer_put(&file, sound.bytes, sound.size);
            if (from == to) {
                memset(file.bytes + to, 0, PAGE_BYTES);
            } else if (test_random_below(&random, sweep_stride(4)) == 0) {
                memcpy(file.bytes + to, sound.bytes + from, PAGE_BYTES);
            } else {
                continue;
            }
            question(&specimen, buffer_slice(&file), to);
        }
    }
    buffer_free(&file);
    conclude(&specimen);
}

static void file_that_is_cut_short_never_passes_for_a_shorter_log(void **state)
{
    struct specimen specimen;
    prepare(&specimen, 100, STEP_KINDS + STEP_STREAMED);
    for (size_t size = 2 * KIB; size < specimen.sound_file.size; size += 2 * KIB) {
        question(&specimen, (struct slice){specimen.sound_file.bytes, size}, size);
    }
    conclude(&specimen);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flipped_byte_in_a_small_store_is_never_returned_as_data),
        cmocka_unit_test(flipped_byte_in_an_indexed_store_is_never_returned_as_data),
        cmocka_unit_test(page_that_is_wiped_or_misplaced_is_never_returned_as_data),
        cmocka_unit_test(file_that_is_cut_short_never_passes_for_a_shorter_log),
    };
    disk_install();
    test_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
