/* Seeded random operations, each compared with the model. TALLY_SEED picks other seeds. */
#include "contract/model.h"

#define TYPES 5
#define COMMON_TAGS 4
#define MOST_ENTITIES 3000
#define MOST_COMMANDS 4
#define COUNTERS 3

struct walk {
    uint64_t random;
    struct model model;
    const char *types[TYPES + 1]; /* the last is never written */
    const char *tags[COMMON_TAGS + MOST_ENTITIES];
    size_t entities;
    int64_t counters[COUNTERS];
    tally_store *handles[2];
    size_t accepted;
    size_t refused;

    struct keyed {
        const char *key;
        tally_command commands[MOST_COMMANDS];
        size_t count;
        tally_receipt receipt;
    } keyed; /* an earlier append with a key */
};

static size_t below(struct walk *walk, size_t bound)
{
    return test_random_below(&walk->random, bound);
}

static bool one_in(struct walk *walk, size_t odds)
{
    return below(walk, odds) == 0;
}

/* Up to three distinct tags. Some are on many events, and others on few. */
static const char *const *random_tags(struct walk *walk, size_t *count)
{
    const char **tags = ARRAY(const char *, 3);
    *count = 0;
    if (!one_in(walk, 4)) {
        tags[(*count)++] = walk->tags[COMMON_TAGS + below(walk, 1 + below(walk, walk->entities))];
    }
    for (size_t half = 0; half < 2; half++) {
        if (one_in(walk, 3)) {
            tags[(*count)++] = walk->tags[half + 2 * below(walk, COMMON_TAGS / 2)];
        }
    }
    return tags;
}

static tally_command random_events(struct walk *walk, size_t count)
{
    tally_event *events = ARRAY(tally_event, count);
    for (size_t i = 0; i < count; i++) {
        events[i].type = walk->types[below(walk, 1 + below(walk, TYPES))];
        events[i].tags = random_tags(walk, &events[i].tag_count);
        if (one_in(walk, 4 * count + 20)) {
            set_bytes(&events[i], below(walk, 20000));
        } else if (!one_in(walk, 5)) {
            set_data(&events[i], text("%zu", below(walk, 1000000)));
        }
    }
    return (tally_command){events, count, NULL};
}

static tally_query random_query(struct walk *walk)
{
    size_t count = one_in(walk, 10) ? 0 : 1 + below(walk, 1 + below(walk, 4));
    tally_query_item *items = ARRAY(tally_query_item, count);
    for (size_t i = 0; i < count; i++) {
        const char **types = ARRAY(const char *, 2);
        items[i] = (tally_query_item){.types = types, .type_count = below(walk, 3)};
        for (size_t at = 0; at < items[i].type_count; at++) {
            types[at] = walk->types[below(walk, TYPES + 1)];
        }
        items[i].tags = random_tags(walk, &items[i].tag_count);
    }
    return (tally_query){items, count};
}

/* Zero, anywhere in the log, or near its end. Where there may be gaps nobody can tell which
 * positions come next, so none above the last event is chosen. */
static uint64_t random_position(struct walk *walk)
{
    uint64_t last = model_last_position(&walk->model);
    uint64_t highest = subject->gapless ? last + 2 : last;
    uint64_t back = below(walk, one_in(walk, 2) ? highest + 1 : 8);
    return one_in(walk, 5) ? 0 : highest - LESSER(back, highest);
}

static void step_read(struct walk *walk)
{
    tally_query wanted = random_query(walk);
    tally_read_options options = TALLY_READ_OPTIONS();
    options.after = one_in(walk, 2) ? random_position(walk) : 0;
    options.before = one_in(walk, 3) ? random_position(walk) : 0;
    options.limit = one_in(walk, 2) ? 1 + below(walk, 1 + below(walk, 50)) : 0;
    options.head_only = one_in(walk, 30);
    options.backwards = one_in(walk, 3);
    options.no_wait = one_in(walk, 4);
    model_assert_read(&walk->model, store, &wanted, &options);
}

/* Sends the commands as one append, or streams them, cut at random. */
static tally_status send(struct walk *walk, const tally_command *commands, size_t count,
                         const tally_append_options *options)
{
    if (!one_in(walk, 5)) {
        return tally_append(store, commands, count, options, &receipt, &call);
    }
    tally_txn *txn = begin(options);
    for (size_t i = 0; i < count; i++) {
        tally_command start = commands[i];
        start.event_count = 1 + below(walk, start.event_count);
        size_t rest = commands[i].event_count - start.event_count;
        STAGE(txn, start);
        if (one_in(walk, 2)) {
            tally_txn_flush(txn, &call);
        }
        if (rest > 0) {
            tally_txn_extend(txn, start.events + start.event_count, rest, &call);
        }
    }
    tally_status status = commit(txn);
    release(txn);
    return status;
}

static void accept_into_model(struct walk *walk, const tally_command *commands, size_t count)
{
    struct model *model = &walk->model;
    uint64_t earlier = model_last_position(model);
    size_t first = model->count;
    model_add(model, commands, count);
    if (receipt.last - earlier != model->count - first && !subject->gapless) {
        struct found added = read_events("", READ(.after = earlier));
        assert_int_equal(added.count, model->count - first);
        for (size_t i = 0; i < added.count; i++) {
            model->log[first + i].position = added.events[i].position;
        }
    }
    assert_false(receipt.repeated);
    assert_int_equal(receipt.first, model->log[first].position);
    assert_int_equal(receipt.last, model_last_position(model));
    walk->accepted++;
}

static void assert_conflict_is_real(struct walk *walk, const tally_command *commands, size_t count,
                                    bool ignore_own_events)
{
    assert_in_range(receipt.conflict_command, 0, count - 1);
    assert_int_not_equal(receipt.conflict_position, 0);
    bool predictable =
        subject->gapless || receipt.conflict_position <= model_last_position(&walk->model);
    assert_true(model_conflicts(&walk->model, commands, receipt.conflict_command, ignore_own_events,
                                predictable ? receipt.conflict_position : 0));
    walk->refused++;
}

static void step_append(struct walk *walk)
{
    struct keyed sent = {.count = 1 + below(walk, 1 + below(walk, MOST_COMMANDS))};
    sent.key = one_in(walk, 6) ? text("key%zu", walk->accepted) : NULL;
    tally_append_options options =
        TALLY_APPEND_OPTIONS(.key = sent.key, .ignore_own_events = one_in(walk, 4));
    bool conflicts = false;
    for (size_t i = 0; i < sent.count; i++) {
        sent.commands[i] = random_events(walk, 1 + below(walk, 4));
        if (!one_in(walk, 3)) {
            tally_condition *condition = ARRAY(tally_condition, 1);
            condition->query = random_query(walk);
            uint64_t after = random_position(walk);
            condition->after = LESSER(after, model_last_position(&walk->model));
            sent.commands[i].condition = condition;
        }
        conflicts |= model_conflicts(&walk->model, sent.commands, i, options.ignore_own_events, 0);
    }
    FAILS(conflicts ? TALLY_CONFLICT : TALLY_OK, send(walk, sent.commands, sent.count, &options));
    if (conflicts) {
        assert_conflict_is_real(walk, sent.commands, sent.count, options.ignore_own_events);
        return;
    }
    accept_into_model(walk, sent.commands, sent.count);
    if (sent.key != NULL && (walk->keyed.key == NULL || one_in(walk, 4))) {
        sent.receipt = receipt;
        walk->keyed = sent;
    }
}

static void step_repeat(struct walk *walk)
{
    const struct keyed *keyed = &walk->keyed;
    OK(send(walk, keyed->commands, keyed->count, KEY(keyed->key)));
    assert_true(receipt.repeated);
    assert_int_equal(receipt.first, keyed->receipt.first);
    assert_int_equal(receipt.last, keyed->receipt.last);
}

static void step_count(struct walk *walk)
{
    size_t which = below(walk, COUNTERS);
    int64_t delta = (int64_t)below(walk, 21) - 10;
    walk->counters[which] += delta;
    assert_int_equal(counter_next(walk->tags[which], delta), walk->counters[which]);
}

static void step(struct walk *walk)
{
    size_t handle = below(walk, 2);
    store = walk->handles[handle];
    size_t choice = below(walk, 100);
    if (choice < 1) {
        reopen();
        walk->handles[handle] = store;
    } else if (choice < 5) {
        step_count(walk);
    } else if (choice < 10 && walk->keyed.key != NULL) {
        step_repeat(walk);
    } else if (choice < 50) {
        step_append(walk);
    } else {
        step_read(walk);
    }
}

/* Each round adds up to `bulk_events` in one append, and then takes `steps` steps. */
static void take_walk(uint64_t seed, size_t entities, size_t rounds, size_t bulk_events,
                      size_t steps)
{
    const char *chosen = getenv("TALLY_SEED");
    struct walk *walk = ARRAY(struct walk, 1);
    *walk = (struct walk){.random = seed + (chosen == NULL ? 0 : 2 * strtoull(chosen, NULL, 10)),
                          .model.log = ARRAY(tally_event, rounds * (bulk_events + 16 * steps)),
                          .entities = entities,
                          .handles = {store, another_handle()}};
    for (size_t i = 0; i < COUNT_OF(walk->types); i++) {
        walk->types[i] = text("T%zu", i);
    }
    for (size_t i = 0; i < COMMON_TAGS + entities; i++) {
        walk->tags[i] = text("t%zu", i);
    }
    for (size_t round = 0; round < rounds; round++) {
        tally_command many = random_events(walk, 1 + below(walk, bulk_events));
        OK(send(walk, &many, 1, NULL));
        accept_into_model(walk, &many, 1);
        for (size_t i = 0; i < steps; i++) {
            step(walk);
        }
    }
    model_assert_read(&walk->model, store, query(""), READ());
    assert_true(walk->accepted > rounds && walk->refused > 0);
}

CLAIM(random_operations_on_a_short_log_agree_with_the_model)
{
    take_walk(0, 6, 1, 1, scaled(800, 70));
}

/* Long enough for an engine to index its tail and merge its index, many times over. */
CLAIM(random_operations_on_a_long_log_agree_with_the_model)
{
    take_walk(1, scaled(MOST_ENTITIES, 10), scaled(30, 2), scaled(6000, 300), 12);
}
