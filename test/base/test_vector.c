#include "base/vector.h"
#include "support/test.h"

struct pair {
    int left;
    int right;
};

static int compare_lefts(const void *one, const void *other)
{
    return ((const struct pair *)one)->left - ((const struct pair *)other)->left;
}

static void vector_keeps_its_items_as_it_grows(void **state)
{
    VECTOR(struct pair) pairs = {0};
    for (int i = 1000; i > 1; i--) {
        vector_push(&pairs, (struct pair){.left = i, .right = -i});
    }
    const struct pair last[] = {{1, -1}, {0, 0}};
    vector_append(&pairs, last, COUNT_OF(last));
    vector_sort(&pairs, compare_lefts);
    assert_false(pairs.failed);
    assert_int_equal(pairs.count, 1001);
    for (size_t i = 0; i < pairs.count; i++) {
        assert_int_equal(-pairs.items[i].right, i);
    }
    vector_free(&pairs);
    assert_null(pairs.items);
}

static void vector_takes_nothing_after_a_failure_until_it_is_cleared(void **state)
{
    u64_vector numbers = {0};
    vector_push(&numbers, 7);
    assert_false(vector_reserve(&numbers, SIZE_MAX / 2));
    vector_push(&numbers, 8);
    assert_true(numbers.failed);
    assert_int_equal(numbers.count, 1);
    vector_clear(&numbers);
    vector_push(&numbers, 9);
    assert_true(!numbers.failed && numbers.count == 1 && numbers.items[0] == 9);
    vector_free(&numbers);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(vector_keeps_its_items_as_it_grows),
        cmocka_unit_test(vector_takes_nothing_after_a_failure_until_it_is_cleared),
    };
    test_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
