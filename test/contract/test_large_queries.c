/* Queries of many items, and searches that go far without a match. */
#include <stdio.h>
#include <time.h>

#include "contract/model.h"

#define TYPES 80
#define TAGS 300

struct history {
    uint64_t random;
    struct model model;
    const char *types[TYPES];
    const char *tags[TAGS];
};

static size_t below(struct history *history, size_t bound)
{
    return test_random_below(&history->random, bound);
}

/* Each place has its own tags: 2 common ones, 10, and then rare ones. */
static const char *random_tag(struct history *history, size_t place)
{
    const size_t starts[] = {0, 2, 12, TAGS};
    return history->tags[starts[place] + below(history, starts[place + 1] - starts[place])];
}

static struct history *make_history(size_t appends, size_t events_each)
{
    struct history *history = ARRAY(struct history, 1);
    history->model.log = ARRAY(tally_event, appends * events_each);
    for (size_t i = 0; i < TAGS; i++) {
        history->tags[i] = text("t%zu", i);
    }
    for (size_t i = 0; i < TYPES; i++) {
        history->types[i] = text("T%zu", i);
    }
    while (appends-- > 0) {
        tally_event *events = ARRAY(tally_event, events_each);
        for (size_t i = 0; i < events_each; i++) {
            const char **tags = ARRAY(const char *, 3);
            for (size_t place = 0; place < 3; place++) {
                tags[place] = random_tag(history, place);
            }
            events[i] =
                (tally_event){.type = history->types[below(history, 1 + below(history, TYPES))],
                              .tags = tags,
                              .tag_count = 3};
        }
        tally_command some = {.events = events, .event_count = events_each};
        OK(APPEND(NULL, some));
        model_add(&history->model, &some, 1);
    }
    return history;
}

/* All its items have tags from the places in `places`, a set of bits, so some share many. */
static tally_query random_query(struct history *history, size_t count, size_t places)
{
    tally_query_item *items = ARRAY(tally_query_item, count);
    for (size_t i = 0; i < count; i++) {
        const size_t type_counts[] = {0, 1, 1, 3, 70};
        const char **tags = ARRAY(const char *, 3);
        items[i] = (tally_query_item){.tags = tags};
        for (size_t place = 0; place < 3; place++) {
            if (places >> place & 1) {
                tags[items[i].tag_count++] = random_tag(history, place);
            }
        }
        items[i].type_count = places == 0 ? 1 : type_counts[below(history, places < 4 ? 3 : 5)];
        items[i].types = &history->types[below(history, TYPES - items[i].type_count + 1)];
    }
    return (tally_query){.items = items, .item_count = count};
}

CLAIM(large_queries_agree_with_the_model)
{
    struct history *history = make_history(scaled(18, 12), scaled(250, 20));
    const size_t counts[] = {17, scaled(100, 40), 1000};
    for (size_t round = 0; round < scaled(24, 16); round++) {
        tally_query wanted = random_query(history, counts[round % 3], round % 8);
        tally_read_options options = TALLY_READ_OPTIONS(.backwards = below(history, 2) == 0);
        options.after = below(history, 3) == 0 ? below(history, history->model.count / 4) : 0;
        options.before = below(history, 3) == 0 ? history->model.count - below(history, 50) : 0;
        options.limit = below(history, 3) == 0 ? 1 + below(history, 100) : 0;
        model_assert_read(&history->model, store, &wanted, &options);
    }
}

/* Item N is for the events of type A that are tagged "all" and "id=N". */
static tally_query query_of_ids(size_t count)
{
    static const char *const types[] = {"A"};
    tally_query_item *items = ARRAY(tally_query_item, count);
    const char **tags = ARRAY(const char *, 2 * count);
    char *names = scratch(count, 16);
    for (size_t i = 0; i < count; i++) {
        snprintf(&names[16 * i], 16, "id=%u", (unsigned)i);
        tags[2 * i] = "all";
        tags[2 * i + 1] = &names[16 * i];
        items[i] = (tally_query_item){
            .types = types, .type_count = 1, .tags = &tags[2 * i], .tag_count = 2};
    }
    return (tally_query){.items = items, .item_count = count};
}

CLAIM(query_of_the_most_items_serves_reads_conditions_and_subscriptions_in_few_requests)
{
    tally_query wanted = query_of_ids(TALLY_MAX_QUERY_ITEMS);
    uint64_t first = append("A all id=7");
    append("B all id=8 | A id=9 | A all id=100000");
    uint64_t last = append("A all id=99999");
    call.cost = (tally_cost){0};
    assert_string_equal(found_words(read_from(store, &wanted, NULL)),
                        "A all id=7 | A all id=99999");

    FAILS(TALLY_CONFLICT, append_if("C", &(tally_condition){.query = wanted, .after = first}));
    assert_int_equal(receipt.conflict_position, last);
    OK(append_if("C", &(tally_condition){.query = wanted, .after = last}));
    assert_in_range(call.cost.requests, 0, 50);

    tally_txn *txn = begin(NULL);
    tally_status status = STAGE(
        txn, command("D", &(tally_condition){.query = wanted, .after = first}), command("E", NULL));
    FAILS(TALLY_CONFLICT, status == TALLY_OK ? commit(txn) : status);
    release(txn);

    tally_subscription *subscription = NULL;
    OK(tally_subscribe(store, &wanted, &TALLY_SUBSCRIBE_OPTIONS(.after = last), &subscription,
                       &call));
    uint64_t position = append("B all id=1 | A all id=50000");
    const tally_event *next = NULL;
    for (int tries = 0; tries < 2 && next == NULL; tries++) {
        OK(tally_subscription_next(subscription, PATIENCE_MS, &next, &call));
    }
    uint64_t found = next == NULL ? 0 : next->position;
    tally_subscription_close(subscription);
    assert_int_equal(found, position);
}

static void count_none(void *count)
{
    *(int *)count = 0;
}

static tally_status count_one(void *count, const tally_event *folded)
{
    ++*(int *)count;
    return TALLY_OK;
}

static tally_status propose_one(void *context, tally_proposal *proposal)
{
    return tally_proposal_add(proposal, event("Decided"));
}

CLAIM(decision_of_many_projections_folds_each_event_once_into_each_that_it_matches)
{
    enum { COUNT = 20000 };
    append("A all id=3 | A all id=3 id=19999 | B all id=4 | B x y");
    tally_query ids = query_of_ids(COUNT);
    tally_projection *projections = ARRAY(tally_projection, COUNT);
    int *counts = ARRAY(int, COUNT);
    for (size_t i = 0; i < COUNT; i++) {
        projections[i] = (tally_projection){.query = {.items = &ids.items[i], .item_count = 1},
                                            .state = &counts[i],
                                            .reset = count_none,
                                            .fold = count_one};
    }
    projections[0].query = *query("x | y | B");
    projections[1].query = *query("");
    OK(tally_decide(store,
                    &TALLY_DECISION(.projections = projections, .projection_count = COUNT,
                                    .decide = propose_one),
                    &receipt, &call));
    for (size_t i = 0; i < COUNT; i++) {
        assert_int_equal(counts[i], i == 0 || i == 3 ? 2 : i == 1 ? 4 : i == COUNT - 1);
    }
}

#define BRIEF_TIMEOUT_MS 50

/* Cancels nothing, but makes sure that the timeout is over when it is next looked at. */
static bool outlast_the_timeout(void *context)
{
    nanosleep(&(struct timespec){.tv_nsec = (BRIEF_TIMEOUT_MS + 5) * 1000000L}, NULL);
    return false;
}

CLAIM(search_that_finds_nothing_for_long_can_be_cancelled_or_time_out_and_then_go_on)
{
    /* The embedded engine's steps are counted in postings, and the others' in appends. */
    bool embedded = strcmp(subject->name, "file") == 0 || strcmp(subject->name, "memory") == 0;
    size_t count = embedded ? 4000 : 2;
    tally_event *events = ARRAY(tally_event, count);
    const tally_event *two[] = {event("A a"), event("A b")};
    for (size_t i = 0; i < count; i++) {
        events[i] = *two[i % 2];
    }
    for (int i = 0; i < 60; i++) {
        OK(APPEND(NULL, {.events = events, .event_count = count}));
    }
    uint64_t position = append("A a b");

    tally_cursor *cursor = open_cursor("a b", READ(.limit = 2));
    const tally_event *next = NULL;
    tally_call cancelled = TALLY_CALL(.cancelled = cancel_after, .context = &(int){1});
    assert_status(tally_cursor_next(cursor, &next, &cancelled), TALLY_CANCELLED, cancelled);
    tally_call brief = TALLY_CALL(.timeout_ms = BRIEF_TIMEOUT_MS, .cancelled = outlast_the_timeout);
    assert_status(tally_cursor_next(cursor, &next, &brief), TALLY_BUSY, brief);

    struct found found = drain(cursor);
    assert_int_equal(found.count, 1);
    assert_int_equal(found.events[0].position, position);
}
