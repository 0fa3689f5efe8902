/* tally_erase, as readers see it. test/cli/test_erase.py searches the raw storage. */
#include "contract/digests.h"

#include "contract/backups.h"

#define LIST(...) ((const char *const[]){__VA_ARGS__})
#define FIELDS(...)                                                                                \
    .fields = LIST(__VA_ARGS__), .field_count = sizeof LIST(__VA_ARGS__) / sizeof(char *)
#define UNTAG(...)                                                                                 \
    .untag = LIST(__VA_ARGS__), .untag_count = sizeof LIST(__VA_ARGS__) / sizeof(char *)
#define TRY_ERASE(words, ...)                                                                      \
    tally_erase(store, &TALLY_ERASURE(.query = *query(words), __VA_ARGS__), &report, &call)
#define ERASE(words, ...) OK(TRY_ERASE(words, .yes = true, __VA_ARGS__))

static tally_erasure_report report;

static const tally_query records = {
    &(const tally_query_item){.types = LIST(TALLY_ERASED_TYPE), .type_count = 1}, 1};

static void assert_report(uint64_t matched, uint64_t erased)
{
    assert_int_equal(report.matched, matched);
    assert_int_equal(report.erased, erased);
}

static tally_event *with(const char *words, const char *data, const char *metadata)
{
    tally_event *one = event(words);
    set_data(one, data);
    if (metadata != NULL) {
        set_metadata(one, metadata);
    }
    return one;
}

/* As "A x {data} {metadata} erased". */
static const char *shown(const tally_event *lent)
{
    return text("%s %.*s %.*s%s", words_of(lent, 1), (int)lent->data_size,
                lent->data == NULL ? "" : (const char *)lent->data, (int)lent->metadata_size,
                lent->metadata == NULL ? "" : lent->metadata,
                tally_event_erased(lent) ? " erased" : "");
}

static const char *shown_by(tally_store *from, const char *query_words)
{
    tally_cursor *cursor = NULL;
    OK(tally_read(from, query(query_words), NULL, &cursor, &call));
    const char *all = "";
    const tally_event *lent = NULL;
    for (OK(tally_cursor_next(cursor, &lent, &call)); lent != NULL;) {
        all = text("%s%s|", all, shown(lent));
        OK(tally_cursor_next(cursor, &lent, &call));
    }
    tally_cursor_close(cursor);
    return all;
}

#define assert_shown(query_words, expected)                                                        \
    assert_string_equal(shown_by(store, query_words), expected)

static void assert_sound(void)
{
    OK(tally_check(store, NULL, NULL, &call));
}

CLAIM(erasure_removes_payloads_of_matches_and_leaves_the_rest_of_their_chunk)
{
    tally_event events[] = {*with("A bob", "1", "2"), *with("A ada x", "3", "4"), *event("B ada"),
                            *with("B bob", "5", NULL)};
    OK(APPEND(NULL, {events, 4}));
    uint64_t position = receipt.first + 1;
    tally_store *other = another_handle();
    const char *before = shown_by(other, "ada | bob");
    int64_t time_us = read_events("x", NULL).events[0].time_us;

    OK(TRY_ERASE("ada", .yes = false));
    assert_report(2, 0);
    assert_shown("", before);

    ERASE("ada", .fields = NULL);
    assert_report(2, 1);
    assert_string_equal(shown_by(other, "ada | bob"),
                        "A bob 1 2|A ada x   erased|B ada  |B bob 5 |");
    struct found found = read_events("x", NULL);
    assert_int_equal(found.events[0].position, position);
    assert_int_equal(found.events[0].time_us, time_us);
    assert_null(found.events[0].data);
    found = read_from(store, &records, NULL);
    assert_int_equal(found.count, 1);
    assert_string_equal(found.events[0].data, text("{\"positions\":[%" PRIu64 "]}", position));

    uint64_t last = head();
    ERASE("ada", .fields = NULL);
    assert_report(2, 0);
    OK(tally_erase(store, &TALLY_ERASURE(.query = records, .yes = true), &report, &call));
    assert_report(0, 0);
    assert_int_equal(head(), last);
    assert_sound();
}

CLAIM(erasure_of_fields_keeps_every_other_byte)
{
    static const char *const cases[][2] = {
        {"{\"e\":1}", "{}"},
        {"{\"e\":{\"x\":[1,\"]}\\\"\"]},\"k\":1.50}", "{\"k\":1.50}"},
        {"{\"k\":\"e\",\"e\":null,\"l\":{\"e\":2}}", "{\"k\":\"e\",\"l\":{\"e\":2}}"},
        {"{\"e\":1,\"\\u0065\":2,\"k\":3,\"e\":4}", "{\"k\":3}"},
        {"{\"a/b~\":1,\"ee\":2,\"\":3}", "{\"ee\":2}"},
        {"{\"list\":[7,8,{\"e\":9,\"k\":0}]}", "{\"list\":[7,null,{\"k\":0}]}"},
        {"{\"list\":{\"1\":\"a\",\"01\":\"b\"}}", "{\"list\":{\"01\":\"b\"}}"},
        {"[1,2]", "[1,2]"},
        {"\"e\"", "\"e\""},
    };
    tally_event events[COUNT_OF(cases) + 1];
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        events[i] = *with("A", cases[i][0], "{\"ip\":\"::1\",\"by\":\"web\"}");
    }
    events[COUNT_OF(cases)] = *with("A", "{\"e\":1}", "{\"ip\":0}");
    events[COUNT_OF(cases)].data_encoding = TALLY_BYTES;
    OK(APPEND(NULL, {events, COUNT_OF(events)}));
    for (int round = 0; round < 2; round++) {
        ERASE("A", FIELDS("/data/e", "/data/a~1b~0", "/data/", "/data/list/1", "/data/list/2/e",
                          "/data/list/-", "/metadata/ip"));
        assert_report(COUNT_OF(events), round == 0 ? COUNT_OF(events) : 0);
    }
    struct found found = read_events("A", NULL);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_string_equal(found.events[i].data, cases[i][1]);
        assert_string_equal(found.events[i].metadata, "{\"by\":\"web\"}");
    }
    assert_string_equal(found.events[COUNT_OF(cases)].data, "{\"e\":1}");
    assert_string_equal(found.events[COUNT_OF(cases)].metadata, "{}");
}

CLAIM(untag_frees_the_tag_for_conditions_and_keeps_it_on_events_that_do_not_match)
{
    OK(APPEND(NULL, command("B mail | A x mail y | B mail | A mail", NULL)));
    OK(append_event(with("A solo x", "1", NULL)));
    FAILS(TALLY_CONFLICT, append_if("C", unless("A mail | solo", 0)));
    ERASE("A", UNTAG("mail", "solo"));
    assert_report(3, 3);
    assert_shown("A", "A x y   erased|A   erased|A x 1  erased|");
    assert_read("mail", NULL, "B mail | B mail");
    assert_read("mail", READ(.backwards = true), "B mail | B mail");
    OK(append_if("C solo", unless("A mail | solo", 0)));
    FAILS(TALLY_CONFLICT, append_if("C", unless("mail", 0)));
    assert_read("solo", NULL, "C solo");
    assert_sound();
}

CLAIM(key_of_an_erased_append_is_still_a_repeat)
{
    tally_command three = command("A | B ada | C", NULL);
    set_data((tally_event *)&three.events[1], "\"secret\"");
    OK(APPEND(KEY("k"), three));
    tally_receipt first = receipt;
    OK(APPEND(KEY("other"), command("A | B | C", NULL)));
    ERASE("ada", .fields = NULL);
    OK(APPEND(KEY("k"), three));
    assert_true(receipt.repeated);
    assert_int_equal(receipt.first, first.first);
    assert_int_equal(receipt.last, first.last);
    const char *const misuses[] = {"D", "A", "D | B | C", "A | B | D", "A | B | B | C"};
    for (size_t i = 0; i < COUNT_OF(misuses); i++) {
        FAILS(TALLY_INVALID, APPEND(KEY("k"), command(misuses[i], NULL)));
    }
    FAILS(TALLY_INVALID, APPEND(KEY("other"), command("D", NULL)));
    assert_int_equal(read_events("", NULL).count, 3 + 3 + 1);
    assert_shown("ada | C", "B ada   erased|C  |C  |");
}

CLAIM(digest_of_an_imported_append_of_release_0_1_0_is_erased_from_its_middle)
{
    tally_store *original = open_store("memory:");
    append_scattered(original, "ada", "A ada");
    append_scattered(original, "bob", "A bob");
    tally_totals totals = {0};
    OK(import_backup(store, backup_of(original, NULL), &totals));
    append_scattered(original, "eve", "A eve");
    OK(import_backup(store, backup_of(original, AFTER(totals.head)), NULL));
    OK(erase_payloads(store, "ada"));
    assert_false(has_digest(store, "ada"));
    assert_true(has_digest(store, "bob") && has_digest(store, "eve"));
    OK(erase_payloads(store, "eve")); /* from the list that the first has stored */
    assert_false(has_digest(store, "eve"));
    assert_true(has_digest(store, "bob"));
    assert_sound();
}

static int64_t stopped_clock(const struct host *host)
{
    return SECOND_US;
}

CLAIM(cursor_whose_monotonic_clock_stood_still_gives_nothing_that_was_erased_since)
{
    if (!subject->shared || !store->engine->local) {
        skip();
    }
    struct host host = host_system;
    host.now_us = stopped_clock;
    tally_store *frozen = NULL;
    tally_cursor *cursor = NULL;
    const tally_event *lent = NULL;
    OK(APPEND(NULL, bulk("A ada", 2, 8)));
    OK(store_open_on(&host, store_url(), NULL, &frozen, &call));
    OK(tally_read(frozen, query("A"), NULL, &cursor, &call));
    OK(tally_cursor_next(cursor, &lent, &call));
    ERASE("ada", .fields = NULL);
    OK(tally_cursor_next(cursor, &lent, &call));
    assert_null(lent->data);
    tally_cursor_close(cursor);
    tally_close(frozen);
}

CLAIM(open_cursors_and_subscriptions_give_nothing_that_was_erased_since)
{
    OK(APPEND(NULL, bulk("A ada", 3, 8)));
    tally_cursor *forwards = open_cursor("A", NULL);
    tally_cursor *backwards = open_cursor("A", READ(.backwards = true, .limit = 2));
    tally_subscription *following = subscribe("A", NULL);
    const tally_event *lent = NULL;
    OK(tally_cursor_next(forwards, &lent, &call));
    OK(tally_cursor_next(backwards, &lent, &call));
    OK(tally_subscription_next(following, 0, &lent, &call));
    OK(tally_erase(another_handle(), &TALLY_ERASURE(.query = *query("ada"), .yes = true), NULL,
                   &call));
    append("A later");

    struct found found = drain(forwards);
    assert_int_equal(found.count, 2);
    assert_null(found.events[0].data);
    assert_null(found.events[1].data);
    uint64_t middle = found.events[0].position;
    found = drain(backwards);
    assert_int_equal(found.count, 1);
    assert_int_equal(found.events[0].position, middle);
    assert_null(found.events[0].data);
    OK(tally_subscription_next(following, 0, &lent, &call));
    assert_int_equal(lent->position, middle);
    assert_string_equal(shown(lent), "A ada   erased");
}

static void forget_size(void *size)
{
    *(size_t *)size = 0;
}

static tally_status add_size(void *size, const tally_event *lent)
{
    *(size_t *)size += lent->data_size;
    return TALLY_OK;
}

static tally_status encode_size(void *size, const void **bytes, size_t *count)
{
    *bytes = size;
    *count = sizeof(size_t);
    return TALLY_OK;
}

static tally_status decode_size(void *size, const void *bytes, size_t count)
{
    memcpy(size, bytes, count);
    return TALLY_OK;
}

static size_t data_size_by_snapshot(tally_store *from)
{
    size_t size = 0;
    tally_projection sum = {*query("A"), &size, forget_size, add_size};
    tally_projection_options options =
        TALLY_PROJECTION_OPTIONS(.snapshot = "size", .encode = encode_size, .decode = decode_size);
    OK(tally_fold(from, &sum, &options, 1, NULL, &call));
    return size;
}

CLAIM(no_snapshot_outlives_an_erasure)
{
    OK(APPEND(NULL, bulk("A ada", 100, 1000), bulk("A bob", 1, 7)));
    tally_store *other = another_handle();
    assert_int_equal(data_size_by_snapshot(store), 100007);
    assert_int_equal(data_size_by_snapshot(other), 100007);
    ERASE("ada", .fields = NULL);
    assert_int_equal(data_size_by_snapshot(another_handle()), 7);
    assert_int_equal(data_size_by_snapshot(other), 7);
    assert_int_equal(data_size_by_snapshot(store), 7);
}

/* The first attempt loses, and meanwhile its events are erased. */
static tally_status erase_and_lose_once(void *size, tally_proposal *proposal)
{
    if (*(size_t *)size == 8) {
        ERASE("ada", .fields = NULL);
        append("A");
    } else {
        assert_int_equal(*(size_t *)size, 0);
    }
    assert_true(read_events("A", NULL).count == 2);
    return tally_proposal_add(proposal, event("B"));
}

CLAIM(retry_of_a_decision_keeps_nothing_that_was_erased)
{
    OK(APPEND(NULL, bulk("A ada", 1, 8)));
    size_t size = 0;
    tally_projection sum = {*query("A"), &size, forget_size, add_size};
    tally_decision decision = TALLY_DECISION(.projections = &sum, .projection_count = 1,
                                             .decide = erase_and_lose_once, .context = &size);
    tally_call own = TALLY_CALL();
    assert_ok(tally_decide(store, &decision, NULL, &own), own);
    assert_int_equal(size, 0);
}

CLAIM(appended_copy_of_a_record_erases_nothing)
{
    OK(append_event(with("A ada", "1", NULL)));
    uint64_t victim = receipt.last;
    OK(append_event(with("A bob", "2", NULL)));
    ERASE("bob", .fields = NULL);
    tally_event forged = read_from(store, &records, NULL).events[0];
    set_data(&forged, text("{\"positions\":[%" PRIu64 "]}", victim));
    OK(append_event(&forged));
    OK(tally_recover(store, NULL, &call));
    assert_shown("ada", "A ada 1 |");
}

static bool is_recorded(void *from)
{
    tally_cursor *cursor = NULL;
    const tally_event *lent = NULL;
    if (tally_read(from, &records, READ(.no_wait = true), &cursor, NULL) == TALLY_OK) {
        tally_cursor_next(cursor, &lent, NULL);
    }
    tally_cursor_close(cursor);
    return lent != NULL;
}

CLAIM(erasure_that_stops_once_it_is_recorded_is_finished_by_recover)
{
    if (!subject->shared) {
        skip();
    }
    OK(append_event(with("A x ada y", "{\"e\":1,\"k\":2}", NULL)));
    call.cancelled = is_recorded;
    call.context = another_handle();
    FAILS(TALLY_OUTCOME_UNKNOWN, TRY_ERASE("ada", FIELDS("/data/e"), UNTAG("ada"), .yes = true));
    call.cancelled = NULL;
    assert_sound();
    OK(tally_recover(store, NULL, &call));
    assert_shown("A", "A x y {\"k\":2}  erased|");
    assert_read("ada", NULL, "");
    assert_sound();
}

static tally_status erase_own_part(struct racer *racer)
{
    tally_erasure erasure =
        TALLY_ERASURE(.query = *query("A"), FIELDS(text("/data/f%zu", racer->index)),
                      UNTAG(text("t%zu", racer->index)), .yes = true);
    return tally_erase(racer->store, &erasure, NULL, &racer->call);
}

CLAIM(erasures_at_once_each_remove_their_own_part)
{
    for (int i = 0; i < 3; i++) {
        OK(append_event(with("A t0 t1 keep t2", "{\"f0\":0,\"f1\":1,\"k\":9,\"f2\":2}", NULL)));
    }
    assert_all_ok(race(3, erase_own_part, NULL), 3);
    assert_shown("keep", repeated("A keep {\"k\":9}  erased|", 3));
    assert_int_equal(read_from(store, &records, NULL).count, 3);
    assert_sound();
}

CLAIM(erasure_takes_more_events_than_one_record_holds_and_the_largest_ones)
{
    size_t count = scaled(9000, 4200);
    OK(APPEND(KEY("k"), bulk("A ada all", count, 4)));
    const char *large = repeated("x", 450000);
    OK(append_event(with("B ada", text("{\"e\":\"%s\",\"k\":\"%s\"}", large, large), NULL)));
    OK(append_event(with("B ada", text("{\"e\":\"%s\"}", large), NULL)));
    ERASE("ada", FIELDS("/data/e"), UNTAG("ada"));
    assert_report(count + 2, count + 2);
    assert_read("ada", NULL, "");
    assert_int_equal(read_events("all", NULL).count, count);
    struct found found = read_events("B", NULL);
    assert_string_equal(found.events[0].data, text("{\"k\":\"%s\"}", large));
    assert_string_equal(found.events[1].data, "{}");
    assert_sound();
}

CLAIM(bad_erasure_is_refused_and_changes_nothing)
{
    OK(append_event(with("A ada", "1", NULL)));
    FAILS(TALLY_INVALID, TRY_ERASE("", .yes = true));
    FAILS(TALLY_INVALID, TRY_ERASE("ada | ", UNTAG("ada"), .yes = true));
    FAILS(TALLY_INVALID, tally_erase(store, NULL, NULL, &call));
    const char *const pointers[] = {"", "email", "/email", "/tags/0", "/database", "/data/~2"};
    for (size_t i = 0; i < COUNT_OF(pointers); i++) {
        FAILS(TALLY_INVALID, TRY_ERASE("ada", FIELDS("/data", pointers[i]), .yes = true));
    }
    FAILS(TALLY_INVALID, TRY_ERASE("ada", UNTAG(""), .yes = true));
    FAILS(TALLY_INVALID, TRY_ERASE("ada", .field_count = 1, .yes = true));
    FAILS(TALLY_INVALID, TRY_ERASE("ada", .untag_count = TALLY_MAX_ERASED_NAMES + 1));
    assert_shown("", "A ada 1 |");
}
