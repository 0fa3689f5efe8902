#include "engines/embedded/log/cache.h"
#include "support/test.h"

#define CACHE_MIB 8

static struct cache_budget fixed = {.own_bytes = CACHE_MIB * MIB};

/* Every key has one item, which anyone can work out. */
static struct slice item_of(uint64_t key, uint8_t bytes[CACHE_ITEM_BYTES])
{
    uint64_t random = key;
    size_t size = 1 + test_random_below(&random, key % 8 == 0 ? CACHE_ITEM_BYTES : 400);
    memset(bytes, (int)(test_random(&random) % 256), size);
    memcpy(bytes, &key, LESSER(size, sizeof key));
    return (struct slice){bytes, size};
}

enum answer { ABSENT, RIGHT, WRONG };

static enum answer ask_and_put(struct cache *cache, uint64_t key)
{
    uint8_t expected[CACHE_ITEM_BYTES];
    uint8_t got[CACHE_ITEM_BYTES];
    struct slice item = item_of(key, expected);
    size_t size = cache_get((struct cache_view){cache}, key, 0, got, sizeof got);
    if (size == 0) {
        cache_put((struct cache_view){cache}, key, item);
        return ABSENT;
    }
    return size == item.size && memcmp(got, expected, size) == 0 ? RIGHT : WRONG;
}

static void part_of_an_item_can_be_had(void **state)
{
    struct cache *cache = cache_new(&fixed);
    uint8_t got[8];
    assert_int_equal(cache_get((struct cache_view){cache}, 0, 0, got, sizeof got), 0);
    cache_put((struct cache_view){cache}, 7, slice_of_text("abcdef"));
    assert_int_equal(cache_get((struct cache_view){cache}, 7, 1, got, 3), 3);
    assert_memory_equal(got, "bcd", 3);
    assert_int_equal(cache_get((struct cache_view){cache}, 7, 4, got, sizeof got), 2);
    assert_int_equal(cache_get((struct cache_view){cache}, 7, 6, got, sizeof got), 0);
    assert_int_equal(cache_get((struct cache_view){cache}, 7 | CACHE_BLOCK_BIT, 0, got, sizeof got),
                     0);
    cache_free(cache);
}

static void item_too_big_is_not_kept(void **state)
{
    struct cache *cache = cache_new(&fixed);
    static uint8_t bytes[CACHE_ITEM_BYTES + 1];
    cache_put((struct cache_view){cache}, 1, (struct slice){bytes, sizeof bytes});
    assert_int_equal(cache_get((struct cache_view){cache}, 1, 0, bytes, sizeof bytes), 0);
    cache_free(cache);
}

static void item_in_use_outlasts_a_flood_and_an_idle_one_does_not(void **state)
{
    struct cache *cache = cache_new(&fixed);
    ask_and_put(cache, 1);
    ask_and_put(cache, 2);
    for (uint64_t key = 8; key < 4 * CACHE_MIB * MIB / (CACHE_ITEM_BYTES / 2) * 8; key += 8) {
        assert_int_equal(ask_and_put(cache, key), ABSENT);
        assert_int_equal(ask_and_put(cache, 1), RIGHT);
    }
    assert_int_equal(ask_and_put(cache, 2), ABSENT);
    cache_free(cache);
}

#define ITEM_BYTES 256

/* Puts items of so many MiB, and gives how many MiB of them are then there. */
static size_t flood(struct cache_view view, size_t mib)
{
    uint64_t item[ITEM_BYTES / sizeof(uint64_t)] = {0};
    for (uint64_t key = 1; key <= mib * MIB / ITEM_BYTES; key++) {
        item[0] = key;
        cache_put(view, key, (struct slice){(uint8_t *)item, sizeof item});
    }
    size_t kept = 0;
    for (uint64_t key = mib * MIB / ITEM_BYTES; key > 0; key--) {
        if (cache_get(view, key, 0, (uint8_t *)item, sizeof item) > 0) {
            assert_int_equal(item[0], key);
            kept += ITEM_BYTES;
        }
    }
    return kept / MIB;
}

static void caches_grow_only_as_far_as_their_shared_bytes_last(void **state)
{
    struct cache_budget budget = {.own_bytes = 2 * MIB, .shared_bytes = 14 * MIB};
    struct cache *first = cache_new(&budget);
    struct cache *second = cache_new(&budget);
    assert_true(cache_could_hold(second, 10 * MIB));
    assert_in_range(flood((struct cache_view){first, .spares_shared = true}, 8), 0, 2);
    assert_int_equal(budget.taken_bytes, 0);
    assert_in_range(flood((struct cache_view){first}, 8), 7, 8);
    assert_in_range(flood((struct cache_view){first}, 24), 6, 16);
    assert_in_range(budget.taken_bytes, 12 * MIB, 14 * MIB);

    assert_false(cache_could_hold(second, 10 * MIB));
    assert_in_range(flood((struct cache_view){second}, 8), 0, 3);
    cache_free(first);
    assert_in_range(flood((struct cache_view){second}, 8), 7, 8);
    cache_free(second);
    assert_int_equal(budget.taken_bytes, 0);
}

static void budget_is_a_small_part_of_the_memory(void **state)
{
    static const uint64_t cases[][3] = {
        {4, 1, 0}, {128, 16, 0}, {512, 40, 0}, {4096, 40, 216}, {1 << 20, 40, 984}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct cache_budget budget;
        cache_budget_init(&budget, cases[i][0] * MIB);
        assert_int_equal(budget.own_bytes, cases[i][1] * MIB);
        assert_int_equal(budget.shared_bytes, cases[i][2] * MIB);
    }
}

static void note_item(void *context, struct slice item)
{
    *(struct slice *)context = item;
}

static void erasure_wipes_the_items(void **state)
{
    struct cache *cache = cache_new(&fixed);
    struct cache_view before = {cache};
    flood(before, 2 * CACHE_MIB);
    cache_put(before, 7, slice_of_text("secret"));
    struct slice item = {0};
    assert_true(cache_use(before, 7, note_item, &item));
    struct cache_view after = cache_view_of(cache, 1);
    assert_memory_equal(item.bytes, (uint8_t[6]){0}, 6);
    cache_put(before, 7, slice_of_text("secret"));
    assert_false(cache_use(after, 7, note_item, &item));
    assert_in_range(flood(after, 4), 3, 4);
    cache_free(cache);
}

static void each_erasure_wipes_all_that_was_put_since_the_last(void **state)
{
    static struct slice items[6000];
    static const uint8_t zeros[CACHE_ITEM_BYTES];
    static const size_t counts[] = {3, 300, 1, COUNT_OF(items), 40, 900, 1};
    struct cache_budget budget = {.own_bytes = MIB, .shared_bytes = MIB};
    struct cache_view view = {cache_new(&budget)};
    for (size_t round = 0; round < COUNT_OF(counts); round++) {
        for (size_t key = 0; key < counts[round]; key++) {
            uint8_t bytes[CACHE_ITEM_BYTES];
            cache_put(view, key + 1, item_of(key + 1, bytes));
            assert_true(cache_use(view, key + 1, note_item, &items[key]));
        }
        view = cache_view_of(view.cache, round + 1);
        for (size_t key = 0; key < counts[round]; key++) {
            assert_int_equal(memcmp(items[key].bytes, zeros, items[key].size), 0);
        }
    }
    cache_free(view.cache);
}

#define THREADS 4

struct crowd {
    struct cache *cache;
    size_t answers[THREADS][WRONG + 1];
};

static void ask_at_random(void *context, size_t thread)
{
    struct crowd *crowd = context;
    uint64_t random = thread;
    for (size_t i = 0; i < 20000; i++) {
        crowd->answers[thread][ask_and_put(crowd->cache, test_random_below(&random, 25000))]++;
    }
}

static void threads_never_get_a_wrong_item_while_the_rings_turn(void **state)
{
    struct crowd crowd = {cache_new(&fixed)};
    test_run_threads(THREADS, ask_at_random, &crowd);
    size_t right = 0;
    for (size_t i = 0; i < THREADS; i++) {
        assert_int_equal(crowd.answers[i][WRONG], 0);
        right += crowd.answers[i][RIGHT];
    }
    assert_true(right > 5000);
    cache_free(crowd.cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(part_of_an_item_can_be_had),
        cmocka_unit_test(item_too_big_is_not_kept),
        cmocka_unit_test(item_in_use_outlasts_a_flood_and_an_idle_one_does_not),
        cmocka_unit_test(caches_grow_only_as_far_as_their_shared_bytes_last),
        cmocka_unit_test(budget_is_a_small_part_of_the_memory),
        cmocka_unit_test(erasure_wipes_the_items),
        cmocka_unit_test(each_erasure_wipes_all_that_was_put_since_the_last),
        cmocka_unit_test(threads_never_get_a_wrong_item_while_the_rings_turn),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
