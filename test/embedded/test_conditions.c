/* Costly conditions, which are searched without the write lock. */
#include "core/commit.h"
#include "core/store.h"

/* Last, since its variables have the names of the library's parameters. */
#include "contract/suite.h"

/* Enough for a search of several steps. */
#define EVENTS 200000

/* Makes "a b" costly to look for. Gives the head. */
static uint64_t alternate_tags(void)
{
    tally_event *events = ARRAY(tally_event, EVENTS);
    const tally_event *two[] = {event("A a"), event("A b")};
    for (size_t i = 0; i < EVENTS; i++) {
        events[i] = *two[i % 2];
    }
    OK(APPEND(NULL, {.events = events, .event_count = EVENTS}));
    return receipt.last;
}

struct rival {
    const char *last_words; /* of its third append */
    int appended;
    uint64_t position;
};

/* As the cancellation check of an append, makes three others. They cannot succeed while the append
 * holds the lock. */
static bool append_meanwhile(void *context)
{
    struct rival *rival = context;
    if (rival->appended < 3) {
        tally_command one = command(rival->appended == 2 ? rival->last_words : "Plain", NULL);
        tally_receipt got;
        if (tally_append(store, &one, 1, NULL, &got, &TALLY_CALL(.timeout_ms = 20)) == TALLY_OK) {
            rival->appended++;
            rival->position = got.last;
        }
    }
    return false;
}

static tally_status append_beside(struct rival *rival, size_t event_count)
{
    call.cancelled = append_meanwhile;
    call.context = rival;
    tally_status status =
        APPEND(NULL, bulk("First", event_count, 8), command("Guarded", unless("a b", 0)));
    call.cancelled = NULL;
    assert_int_equal(rival->appended, 3);
    return status;
}

CLAIM(costly_condition_holds_up_no_append_and_sees_those_that_come_during_its_search)
{
    alternate_tags();
    const size_t streamed = BATCH_FULL_RECORDS + 1;
    OK(append_beside(&(struct rival){.last_words = "Plain"}, 1));
    OK(append_beside(&(struct rival){.last_words = "Plain"}, streamed));
    assert_int_equal(read_events("First", NULL).count, 1 + streamed);

    struct rival rival = {.last_words = "Match a b"};
    FAILS(TALLY_CONFLICT, append_beside(&rival, streamed));
    assert_int_equal(receipt.conflict_position, rival.position);
    assert_int_equal(head(), rival.position);
}

CLAIM(costly_condition_fails_in_its_turn_among_the_others)
{
    alternate_tags();
    uint64_t match = append("Match a b");
    FAILS(TALLY_CONFLICT, APPEND(NULL, command("B", unless("z", 0)), command("C", unless("a b", 0)),
                                 command("D", unless("Match", 0))));
    assert_int_equal(receipt.conflict_command, 1);
    assert_int_equal(receipt.conflict_position, match);

    FAILS(TALLY_CONFLICT, APPEND(NULL, command("B c d", NULL), command("C", unless("A c | d", 0)),
                                 command("D", unless("a b", 0))));
    assert_int_equal(receipt.conflict_command, 1);
    OK(append_if("B", unless("a b", match)));
}

CLAIM(costly_condition_can_be_cancelled)
{
    uint64_t last = alternate_tags();
    call.cancelled = cancel_after;
    call.context = &(int){3};
    FAILS(TALLY_CANCELLED, append_if("B", unless("a b", 0)));
    call.cancelled = NULL;
    assert_int_equal(head(), last);
}

CLAIM(appends_of_one_commit_have_their_own_results_beside_a_costly_one)
{
    uint64_t last = alternate_tags();
    struct buffer encoded = {0};
    record_encode(&encoded, event("New n"), NULL, NULL);
    struct decoder input = decoder_of(buffer_slice(&encoded));
    struct record record;
    assert_true(record_decode(&input, &record));
    const struct condition conditions[] = {
        {.query = *query("n")},
        {.query = *query("a b")},
        {.query = *query("z"), .after = last + 100},
        {.query = *query("a b | n")},
    };
    struct batch batches[COUNT_OF(conditions)];
    struct write writes[COUNT_OF(conditions)];
    struct call inner;
    call_init(&inner, &host_system, PATIENCE_MS * MILLISECOND_US);
    for (size_t i = 0; i < COUNT_OF(conditions); i++) {
        batches[i] = (struct batch){.records = &record,
                                    .record_count = 1,
                                    .conditions = &conditions[i],
                                    .condition_count = 1};
        writes[i] = (struct write){.call = &inner, .batch = &batches[i]};
    }
    commit_appends(store->engine, writes, COUNT_OF(writes));
    buffer_free(&encoded);

    assert_true(writes[0].status == TALLY_OK && writes[0].outcome.last == last + 1);
    assert_true(writes[1].status == TALLY_OK && writes[1].outcome.last == last + 2);
    assert_true(writes[2].status == TALLY_INVALID);
    assert_true(writes[3].status == TALLY_CONFLICT && writes[3].outcome.match == last + 1);
    assert_read("n", NULL, "New n | New n");
}
