/* Conditions over events that are not yet stored, against a search from end to end. */
#include "core/pending.h"
#include "query/match.h"
#include "support/test.h"

#define EVENTS 400
#define FIRST 1000

static const char *const types[] = {"A", "B", "C", "D", "E", "F"};
static const char *const tags[] = {"a", "b", "c", "d", "e", "f", "g", "h", "i", "j"};

/* Up to `most` neighbours from a sorted list. Later ones are rarer. */
static const char *const *some(uint64_t *random, const char *const *names, size_t size, size_t most,
                               size_t *count)
{
    *count = test_random_below(random, most + 1);
    return names + test_random_below(random, 1 + test_random_below(random, size - most + 1));
}

static void fill(struct batch_builder *builder, uint64_t *random)
{
    struct buffer encoded = {0};
    for (size_t i = 0; i < EVENTS; i++) {
        tally_event event = {*some(random, types, COUNT_OF(types), 1, &(size_t){0})};
        event.tags = some(random, tags, COUNT_OF(tags), 3, &event.tag_count);
        buffer_clear(&encoded);
        record_encode(&encoded, &event, NULL, NULL);
        assert_true(batch_add_record(builder, buffer_slice(&encoded)));
    }
    buffer_free(&encoded);
}

static tally_query random_query(uint64_t *random, tally_query_item items[2])
{
    for (size_t i = 0; i < 2; i++) {
        do {
            items[i].types = some(random, types, COUNT_OF(types), 2, &items[i].type_count);
            items[i].tags = some(random, tags, COUNT_OF(tags), 3, &items[i].tag_count);
        } while (items[i].type_count + items[i].tag_count == 0);
    }
    return (tally_query){items, test_random_below(random, 3)};
}

static void pending_finds_the_first_match_between_its_bounds(void **state)
{
    uint64_t random = 1;
    struct call call = {0};
    struct batch_builder builder = {0};
    fill(&builder, &random);
    struct batch batch = batch_of(&builder);
    struct pending pending = {0};
    assert_ok(pending_add(&pending, &batch, FIRST, &call), call);
    for (int round = 0; round < 5000; round++) {
        tally_query_item items[2];
        tally_query query = random_query(&random, items);
        uint64_t after = FIRST - 5 + test_random_below(&random, EVENTS + 10);
        uint64_t before = after + test_random_below(&random, 100);
        uint64_t expected = 0;
        for (uint64_t at = GREATER(after + 1, FIRST);
             expected == 0 && at < LESSER(before, FIRST + EVENTS); at++) {
            expected = query_matches(&query, &batch.records[at - FIRST]) ? at : 0;
        }
        uint64_t match = 0;
        assert_ok(pending_find(&pending, &query, after, before, &match, &call), call);
        assert_int_equal(match, expected);
    }
    pending_free(&pending);
    batch_free(&builder);
}

static void postings_keep_each_term_apart_and_each_number_once(void **state)
{
    struct postings postings = {0};
    for (uint64_t number = 1; number <= 3000; number++) {
        uint64_t term = (number % 300) << 32; /* all want the same slot */
        assert_true(postings_add(&postings, term, number) && postings_add(&postings, term, number));
    }
    assert_int_equal(postings.total, 3000);
    assert_null(postings_find(&postings, UINT64_C(300) << 32));
    for (uint64_t first = 1; first <= 300; first++) {
        const struct posting_list *list = postings_find(&postings, (first % 300) << 32);
        assert_int_equal(list->count, 10);
        assert_true(list->numbers[0] == first && list->numbers[9] == first + 2700);
    }
    postings_clear(&postings);
    assert_null(postings_find(&postings, 0));
    postings_free(&postings);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pending_finds_the_first_match_between_its_bounds),
        cmocka_unit_test(postings_keep_each_term_apart_and_each_number_once),
    };
    test_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
