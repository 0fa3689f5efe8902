#include "engines/embedded/log/cache.h"
#include "support/test.h"

#define CACHE_MIB 8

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
    struct cache *cache = cache_new(CACHE_MIB);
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
    struct cache *cache = cache_new(CACHE_MIB);
    static uint8_t bytes[CACHE_ITEM_BYTES + 1];
    cache_put((struct cache_view){cache}, 1, (struct slice){bytes, sizeof bytes});
    assert_int_equal(cache_get((struct cache_view){cache}, 1, 0, bytes, sizeof bytes), 0);
    cache_free(cache);
}

static void item_in_use_outlasts_a_flood_and_an_idle_one_does_not(void **state)
{
    struct cache *cache = cache_new(CACHE_MIB);
    ask_and_put(cache, 1);
    ask_and_put(cache, 2);
    for (uint64_t key = 8; key < 4 * CACHE_MIB * MIB / (CACHE_ITEM_BYTES / 2) * 8; key += 8) {
        assert_int_equal(ask_and_put(cache, key), ABSENT);
        assert_int_equal(ask_and_put(cache, 1), RIGHT);
    }
    assert_int_equal(ask_and_put(cache, 2), ABSENT);
    cache_free(cache);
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
    struct crowd crowd = {cache_new(CACHE_MIB)};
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
        cmocka_unit_test(threads_never_get_a_wrong_item_while_the_rings_turn),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
