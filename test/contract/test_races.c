/* Many threads at once, over two handles. */
#include "contract/suite.h"

#define RIVALS 10

struct contest {
    const char *event_words;
    const tally_condition *condition;
    bool streamed; /* by every third rival */
};

static tally_status stream(struct racer *racer, const tally_command *pieces, size_t count)
{
    tally_txn *txn = NULL;
    tally_status status = tally_txn_begin(racer->store, NULL, &txn, &racer->call);
    for (size_t i = 0; i < count && status == TALLY_OK; i++) {
        status = tally_txn_stage(txn, &pieces[i], 1, &racer->call);
        status = status == TALLY_OK ? tally_txn_flush(txn, &racer->call) : status;
    }
    if (txn != NULL) {
        status = tally_txn_commit(txn, &racer->receipt, &racer->call);
    }
    tally_txn_close(txn, &racer->call);
    return status;
}

static tally_status compete(struct racer *racer)
{
    const struct contest *contest = racer->context;
    tally_command claim =
        command(text("%s rival=%zu", contest->event_words, racer->index), contest->condition);
    return contest->streamed && racer->index % 3 == 0 ? stream(racer, &claim, 1)
                                                      : racer_append(racer, claim);
}

static void assert_one_rival_wins(const char *event_words, const char *query_words, bool streamed)
{
    for (size_t round = 0; round < scaled(5, 1); round++) {
        uint64_t after = head();
        struct contest contest = {event_words, unless(query_words, after), streamed};
        struct racer *rivals = race(RIVALS, compete, &contest);
        assert_int_equal(winners(rivals, RIVALS, TALLY_CONFLICT), 1);

        struct found won = read_events("", READ(.after = after));
        assert_int_equal(won.count, 1);
        for (size_t i = 0; i < RIVALS; i++) {
            const tally_receipt *got = &rivals[i].receipt;
            assert_int_equal(rivals[i].status == TALLY_OK ? got->last : got->conflict_position,
                             won.events[0].position);
        }
    }
}

CLAIM(race_has_one_winner_on_a_tag_with_a_history)
{
    append("Claimed seat");
    assert_one_rival_wins("Claimed seat", "Claimed seat", false);
}

CLAIM(race_has_one_winner_on_a_tag_never_used_before)
{
    assert_one_rival_wins("Claimed seat", "Claimed seat", false);
}

CLAIM(race_has_one_winner_under_a_type_alone)
{
    assert_one_rival_wins("Claimed", "Claimed", false);
}

CLAIM(race_has_one_winner_under_a_tag_alone)
{
    assert_one_rival_wins("Claimed seat", "seat", false);
}

CLAIM(race_has_one_winner_under_a_condition_that_matches_everything)
{
    assert_one_rival_wins("Claimed", "", false);
}

CLAIM(race_has_one_winner_among_appends_and_streams)
{
    assert_one_rival_wins("Claimed seat", "seat", true);
}

static tally_status guard_against_the_other(struct racer *racer)
{
    uint64_t after = *(const uint64_t *)racer->context;
    return racer_append(racer, racer->index == 0 ? command("A x", unless("y", after))
                                                 : command("B y", unless("x", after)));
}

CLAIM(race_has_one_winner_when_each_guards_against_the_other)
{
    for (size_t round = 0; round < scaled(20, 2); round++) {
        uint64_t after = head();
        assert_int_equal(winners(race(2, guard_against_the_other, &after), 2, TALLY_CONFLICT), 1);
    }
}

static tally_status guard_or_barge_in(struct racer *racer)
{
    uint64_t after = *(const uint64_t *)racer->context;
    return racer_append(racer, racer->index == 0 ? command("Guarded x", unless("x", after))
                                                 : command("Unguarded x", NULL));
}

CLAIM(race_lets_no_unguarded_match_slip_below_a_guarded_append)
{
    for (size_t round = 0; round < scaled(20, 2); round++) {
        uint64_t after = head();
        struct racer *racers = race(4, guard_or_barge_in, &after);
        bool guarded = winners(racers, 1, TALLY_CONFLICT) == 1;
        assert_all_ok(racers + 1, 3);
        assert_read("x", READ(.after = after, .limit = 1), guarded ? "Guarded x" : "Unguarded x");
    }
}

static tally_status write_unguarded(struct racer *racer)
{
    return racer_append(racer, command(text("A shared w%zu", racer->index), NULL));
}

static tally_status write_unrelated(struct racer *racer)
{
    const char *own = text("A w%zu", racer->index);
    return racer_append(racer, command(own, unless(own, 0)));
}

static void assert_all_are_stored(size_t count, tally_status (*write)(struct racer *))
{
    struct racer *writers = race(count, write, NULL);
    assert_all_ok(writers, count);
    struct found log = read_events("", NULL);
    assert_int_equal(log.count, count);
    for (size_t i = 0; i < count; i++) {
        const tally_event *stored = &log.events[i];
        size_t writer = strtoul(stored->tags[stored->tag_count - 1] + 1, NULL, 10);
        assert_int_equal(writers[writer].receipt.first, stored->position);
        assert_true(!subject->gapless || stored->position == i + 1);
    }
}

CLAIM(race_of_100_unguarded_writers_stores_all)
{
    assert_all_are_stored(100, write_unguarded);
}

CLAIM(race_of_50_unrelated_writers_stores_all)
{
    assert_all_are_stored(50, write_unrelated);
}

/* What a read finds: how many events, their positions mixed into one number, and its head. */
struct sighting {
    size_t count;
    uint64_t digest;
    uint64_t head;
};

static tally_status look(struct racer *racer, const char *query_words,
                         const tally_read_options *options, struct sighting *seen)
{
    tally_cursor *cursor = NULL;
    tally_status status =
        tally_read(racer->store, query(query_words), options, &cursor, &racer->call);
    while (status == TALLY_OK) {
        const tally_event *next = NULL;
        status = tally_cursor_next(cursor, &next, &racer->call);
        if (next == NULL) {
            seen->head = tally_cursor_head(cursor);
            break;
        }
        seen->count++;
        seen->digest += test_random(&(uint64_t){next->position});
    }
    tally_cursor_close(cursor);
    return status;
}

#define CAPACITY 10

static tally_status take_seats_until_full(struct racer *racer)
{
    for (;;) {
        struct sighting seats = {0};
        tally_status status = look(racer, "Seated course", NULL, &seats);
        if (status != TALLY_OK || seats.count >= CAPACITY) {
            return status;
        }
        status = racer_append(racer, command("Seated course", unless("course", seats.head)));
        if (status != TALLY_OK && status != TALLY_CONFLICT) {
            return status;
        }
        racer->value += status == TALLY_OK;
    }
}

CLAIM(race_for_ten_seats_never_seats_eleven)
{
    size_t count = scaled(24, 4);
    struct racer *deciders = race(count, take_seats_until_full, NULL);
    assert_all_ok(deciders, count);
    int64_t seated = 0;
    for (size_t i = 0; i < count; i++) {
        seated += deciders[i].value;
    }
    assert_int_equal(seated, CAPACITY);
    assert_int_equal(read_events("course", NULL).count, CAPACITY);
}

#define WRITERS 3
#define READERS 3
#define EVENTS_AN_APPEND 3
#define MOST_SIGHTINGS 300

static const char *const reader_queries[READERS] = {"", "x | y | z", "A B C"};

struct traffic {
    atomic_int writers_done;
    struct sighting sightings[READERS][MOST_SIGHTINGS];
};

/* The last writer streams, with tags that no other locks. */
static tally_status write_triples(struct racer *racer)
{
    tally_command pieces[] = {command("A x", NULL), command("B y | C z", NULL)};
    tally_status status = TALLY_OK;
    for (size_t round = 0; round < scaled(40, 2) && status == TALLY_OK; round++) {
        status = racer->index == WRITERS - 1
                     ? stream(racer, pieces, 2)
                     : tally_append(racer->store, pieces, 2, NULL, NULL, &racer->call);
    }
    return status;
}

static tally_status write_or_read(struct racer *racer)
{
    struct traffic *traffic = racer->context;
    tally_status status = TALLY_OK;
    if (racer->index < WRITERS) {
        status = write_triples(racer);
        traffic->writers_done++;
        return status;
    }
    size_t reader = racer->index - WRITERS;
    do {
        status = look(racer, reader_queries[reader], READ(.backwards = reader == 2),
                      &traffic->sightings[reader][racer->value++]);
    } while (status == TALLY_OK && traffic->writers_done < WRITERS &&
             racer->value < (int64_t)scaled(MOST_SIGHTINGS, 6));
    return status;
}

static void assert_sighting_is_final(const struct sighting *seen, struct found log)
{
    struct sighting final = {0};
    for (; final.count < log.count && log.events[final.count].position <= seen->head;
         final.count++) {
        final.digest += test_random(&(uint64_t){log.events[final.count].position});
    }
    assert_int_equal(seen->count, final.count);
    assert_int_equal(seen->digest, final.digest);
}

CLAIM(race_shows_readers_whole_appends_and_heads_that_stay_true)
{
    struct traffic *traffic = ARRAY(struct traffic, 1);
    struct racer *racers = race(WRITERS + READERS, write_or_read, traffic);
    assert_all_ok(racers, WRITERS + READERS);
    struct found log = read_events("", NULL);
    assert_int_equal(log.count, scaled(40, 2) * WRITERS * EVENTS_AN_APPEND);
    for (size_t reader = 0; reader < READERS; reader++) {
        for (int64_t i = 0; i < racers[WRITERS + reader].value; i++) {
            assert_int_equal(traffic->sightings[reader][i].count % EVENTS_AN_APPEND, 0);
            assert_sighting_is_final(&traffic->sightings[reader][i], log);
        }
    }
}

static tally_status write_then_read(struct racer *racer)
{
    const char *own = text("A w%zu", racer->index);
    struct sighting seen = {0};
    tally_status status = TALLY_OK;
    for (size_t round = 0; round < scaled(25, 2) && status == TALLY_OK; round++) {
        status = racer_append(racer, command(own, unless(own, seen.head)));
        if (status == TALLY_OK) {
            status = look(racer, own, READ(.after = seen.head), &seen);
        }
        racer->value += seen.count != round + 1 || seen.head < racer->receipt.last;
    }
    return status;
}

CLAIM(race_always_shows_a_writer_what_it_has_just_written)
{
    size_t count = scaled(8, 4);
    struct racer *racers = race(count, write_then_read, NULL);
    assert_all_ok(racers, count);
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(racers[i].value, 0);
    }
}
