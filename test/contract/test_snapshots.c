/* Folds, snapshots and retries: whatever is cached, the states are those of a plain fold. */
#include "core/cursor.h"
#include "features/decisions/hints.h"
#include "features/decisions/snapshots.h"

/* These declare `call`, a name that the library has for parameters. */
#include "contract/suite.h"
#include "contract/upgrade.h"

#define MOST_PROJECTIONS 20

/* What a fold has seen, in a form that depends on the order. */
struct digest {
    uint64_t count;
    uint64_t hash;
};

struct probe {
    struct digest digest;
    struct digest before_decide;
    size_t padding; /* of its encoding */
    tally_status encodes;
    tally_status decodes;
    tally_status resumes;
    uint64_t folds; /* in the present call */
};

static void absorb(struct digest *digest, const tally_event *seen)
{
    digest->count++;
    digest->hash = hash64(slice_of_text(seen->type), digest->hash + seen->position);
}

static void reset_probe(void *state)
{
    ((struct probe *)state)->digest = (struct digest){0};
}

static tally_status fold_probe(void *state, const tally_event *seen)
{
    struct probe *probe = state;
    probe->folds++;
    absorb(&probe->digest, seen);
    return TALLY_OK;
}

static tally_status encode_probe(void *state, const void **bytes, size_t *size)
{
    struct probe *probe = state;
    *size = sizeof probe->digest + probe->padding;
    *bytes = memcpy(ARRAY(char, *size), &probe->digest, sizeof probe->digest);
    return probe->encodes;
}

static tally_status decode_probe(void *state, const void *bytes, size_t size)
{
    struct probe *probe = state;
    assert_int_equal(size, sizeof probe->digest + probe->padding);
    memcpy(&probe->digest, bytes, sizeof probe->digest);
    return probe->decodes;
}

static tally_status resume_probe(void *state)
{
    struct probe *probe = state;
    probe->digest = probe->resumes == TALLY_OK ? probe->before_decide : probe->digest;
    return probe->resumes;
}

struct model {
    struct probe probes[MOST_PROJECTIONS];
    tally_projection projections[MOST_PROJECTIONS];
    tally_projection_options options[MOST_PROJECTIONS];
    size_t count;
    uint64_t head;
    const char *rival;            /* appended behind a decision's back... */
    int rivals;                   /* ...in this many attempts */
    const tally_erasure *erasure; /* made with each rival */
};

static struct probe *add(struct model *model, const char *query_words, const char *snapshot)
{
    size_t i = model->count++;
    model->probes[i] = (struct probe){.digest = {99, 99}};
    model->projections[i] =
        (tally_projection){*query(query_words), &model->probes[i], reset_probe, fold_probe};
    model->options[i] = TALLY_PROJECTION_OPTIONS(.snapshot = snapshot, .encode = encode_probe,
                                                 .decode = decode_probe);
    return &model->probes[i];
}

static struct model *model_of(const char *query_words, const char *snapshot)
{
    struct model *model = ARRAY(struct model, 1);
    add(model, query_words, snapshot);
    return model;
}

static void assert_as_plain_folds(const struct model *model, tally_store *from)
{
    for (size_t i = 0; i < model->count; i++) {
        struct found found = read_from(from, &model->projections[i].query, NULL);
        size_t first = model->options[i].latest_only && found.count > 0 ? found.count - 1 : 0;
        struct digest expected = {0};
        for (size_t j = first; j < found.count; j++) {
            absorb(&expected, &found.events[j]);
        }
        assert_int_equal(model->probes[i].digest.count, expected.count);
        assert_int_equal(model->probes[i].digest.hash, expected.hash);
    }
}

static void spoil_states(struct model *model)
{
    for (size_t i = 0; i < model->count; i++) {
        model->probes[i].before_decide = model->probes[i].digest;
        model->probes[i].digest = (struct digest){77, 77};
    }
}

/* Folds, checks the states, and gives how many events the first projection was handed. */
static uint64_t fold_in(tally_store *from, struct model *model)
{
    model->probes[0].folds = 0;
    OK(tally_fold(from, model->projections, model->options, model->count, &model->head, &call));
    assert_as_plain_folds(model, from);
    spoil_states(model);
    return model->probes[0].folds;
}

/* The same with the handle's cache emptied, as in a new process. */
static uint64_t fold_cold(struct model *model)
{
    snapshot_cache_clear(&store->snapshots);
    return fold_in(store, model);
}

static tally_status check_and_spoil(void *context, tally_proposal *proposal)
{
    struct model *model = context;
    assert_as_plain_folds(model, store);
    spoil_states(model);
    if (model->rivals-- > 0) {
        append(model->rival);
        OK(model->erasure == NULL ? TALLY_OK : tally_erase(store, model->erasure, NULL, &call));
    }
    return tally_proposal_add(proposal, event("Decided x"));
}

static uint64_t decide_against(struct model *model, const char *rival, int rivals)
{
    model->probes[0].folds = 0;
    model->rival = rival;
    model->rivals = rivals;
    OK(tally_decide(store,
                    &TALLY_DECISION(.projections = model->projections,
                                    .projection_count = model->count,
                                    .projection_options = model->options, .decide = check_and_spoil,
                                    .context = model),
                    &receipt, &call));
    return model->probes[0].folds;
}

static void append_many(const char *words, size_t count)
{
    OK(APPEND(NULL, bulk(words, count, 4)));
}

static struct call *inner_call(void)
{
    struct call *inner = ARRAY(struct call, 1);
    call_init(inner, store->host, PATIENCE_MS * MILLISECOND_US);
    return inner;
}

static const char *entry_name_of(const struct model *model)
{
    struct snapshot_id id;
    assert_true(snapshot_identify(model->options[0].snapshot, &model->projections[0].query, &id));
    return text("%016" PRIx64 "%016" PRIx64, load_u64(id.digest), load_u64(id.digest + 8));
}

/* The bytes of the first projection's stored snapshot, or none. */
static struct slice stored_snapshot(const struct model *model)
{
    struct entry_read read = {0};
    assert_int_equal(hint_read(store, entry_name_of(model), &read, inner_call()), TALLY_OK);
    struct slice copy = {ARRAY(uint8_t, read.bytes.size + 1), read.bytes.size};
    if (read.found) {
        memcpy((void *)copy.bytes, read.bytes.bytes, copy.size);
    }
    buffer_free(&read.bytes);
    return copy;
}

static void plant_snapshot(tally_store *into, const struct model *model, struct slice bytes)
{
    struct entry_write write = {.name = entry_name_of(model), .bytes = bytes};
    assert_int_equal(hint_write(into, write, inner_call()), TALLY_OK);
}

CLAIM(fold_gives_the_states_and_a_head_that_guards_them)
{
    uint64_t last = append("A x | B y | C x y | D z");
    struct model *model = model_of("x", NULL);
    add(model, "y", "y-v1");
    assert_int_equal(fold_in(store, model), 2);
    assert_int_equal(model->head, last);
    assert_int_equal(call.attempts, 1);
    OK(tally_fold(store, model->projections, NULL, 2, NULL, &call));
    assert_log("A x | B y | C x y | D z");
}

CLAIM(fold_refuses_bad_projections_and_options)
{
    struct model *model = model_of("x", "");
    FAILS(TALLY_INVALID, tally_fold(store, model->projections, NULL, 0, NULL, &call));
    FAILS(TALLY_INVALID, tally_fold(store, model->projections, model->options, 1, NULL, &call));
    assert_contains(call.message, "snapshot name");
    model->options[0].snapshot = "x-v1";
    add(model, "y", "y-v1");
    model->options[1].decode = NULL;
    FAILS(TALLY_INVALID, tally_fold(store, model->projections, model->options, 2, NULL, &call));
    assert_contains(call.message, "projection 2: encode or decode");
    model->options[1] = (tally_projection_options){0};
    FAILS(TALLY_INVALID, tally_fold(store, model->projections, model->options, 2, NULL, &call));
    assert_contains(call.message, "size");
}

CLAIM(retry_folds_only_what_is_new_if_the_state_can_be_had_again)
{
    append_many("A x", 10);
    struct model *model = model_of("x", NULL);
    model->options[0].resume = resume_probe;
    assert_int_equal(decide_against(model, "Rival x", 2), 12);
    assert_int_equal(call.attempts, 3);
    assert_int_equal(decide_against(model_of("x", "x-v1"), "Rival x", 2), 15);
    assert_int_equal(decide_against(model_of("x", NULL), "Rival x", 1), 16 + 17);
}

CLAIM(retry_reads_a_history_again_that_is_too_large_to_keep)
{
    if (store->engine->local && !subject->shared) {
        OK(APPEND(NULL, bulk("A x", 18, 900000)));
        assert_int_equal(decide_against(model_of("x", NULL), "Rival x", 1), 18 + 19);
    }
}

CLAIM(retry_keeps_the_order_of_the_log_for_projections_that_share_a_state)
{
    append("A x | B y | C x | D y");
    struct model *whole = model_of("x | y", NULL);
    struct model *shared = model_of("x", NULL);
    add(shared, "y", NULL);
    shared->projections[0].state = shared->projections[1].state = &whole->probes[0];
    whole->rival = "Rival y | Rival x";
    whole->rivals = 2;
    OK(tally_decide(store,
                    &TALLY_DECISION(.projections = shared->projections, .projection_count = 2,
                                    .decide = check_and_spoil, .context = whole),
                    NULL, &call));
    assert_int_equal(call.attempts, 3);
}

CLAIM(retry_after_an_erasure_goes_on_from_nothing_that_it_had)
{
    struct model *model = model_of("x", "x-v1");
    add(model, "x", NULL);
    add(model, "x", NULL);
    model->options[2].resume = resume_probe;
    model->erasure = &TALLY_ERASURE(.query = *query("A"), .untag = (const char *[]){"x"},
                                    .untag_count = 1, .yes = true);
    append("A x | B x");
    assert_int_equal(decide_against(model, "Rival x", 1), 2 + 2);
}

CLAIM(snapshot_is_cached_at_once_and_stored_when_that_pays)
{
    struct model *model = model_of("x", "x-v1");
    append_many("A x", 10);
    assert_int_equal(fold_in(store, model), 10);
    assert_int_equal(fold_in(store, model), 0);
    assert_int_equal(fold_cold(model), 10);

    append_many("B x", 10);
    assert_int_equal(fold_in(store, model), 10);
    append_many("C x", 3);
    assert_int_equal(fold_cold(model), 3);
    assert_int_equal(fold_cold(model), 3);
    append_many("D x", 13);
    assert_int_equal(decide_against(model, NULL, 0), 13);
    assert_int_equal(fold_cold(model), 1);
}

CLAIM(snapshot_is_filed_under_its_name_and_query)
{
    append_many("A x y", 20);
    assert_int_equal(fold_in(store, model_of("A x y | B", "v1")), 20);
    assert_int_equal(fold_cold(model_of("B | A y x", "v1")), 0);
    assert_int_equal(fold_in(store, model_of("A x y | B", "v2")), 20);
    assert_int_equal(fold_in(store, model_of("A x | B", "v1")), 20);
    assert_int_equal(fold_in(store, model_of("A x y | B y", "v1")), 20);
}

CLAIM(snapshot_that_is_damaged_costs_one_fold_and_is_replaced)
{
    struct model *model = model_of("x", "x-v1");
    append_many("A x", 20);
    fold_in(store, model);
    struct slice sound = stored_snapshot(model);
    for (size_t at = 0; at < sound.size; at += scaled(5, 41)) {
        uint8_t *bytes = memcpy(ARRAY(uint8_t, sound.size), sound.bytes, sound.size);
        bytes[at] ^= 1;
        plant_snapshot(store, model, (struct slice){bytes, at % 2 == 0 ? at : sound.size});
        assert_int_equal(fold_cold(model), 20);
        assert_int_equal(fold_cold(model), 0);
    }
    struct model *other = model_of("x", "x-v2");
    plant_snapshot(store, other, sound);
    assert_int_equal(fold_cold(other), 20);
}

CLAIM(snapshot_of_another_log_is_not_used)
{
    struct model *model = model_of("x", "x-v1");
    append_many("A x", 20);
    fold_in(store, model);

    /* The other log ends below the snapshot's head, and then has another event there. */
    tally_store *other = open_store(other_url());
    for (uint64_t total = 10; total <= 30; total += 10) {
        tally_command more = bulk(total == 10 ? "B x" : "A x", 10, 4);
        OK(tally_append(other, &more, 1, NULL, NULL, &call));
        plant_snapshot(other, model, stored_snapshot(model));
        snapshot_cache_clear(&other->snapshots);
        assert_int_equal(fold_in(other, model), total);
    }
    snapshot_cache_clear(&other->snapshots);
    assert_int_equal(fold_in(other, model), 0);
}

static void import_history(tally_store *into, const char *first_type)
{
    const char *timed = "{\"time\":\"2026-01-01T00:00:00Z\",";
    struct decoder input = decoder_of(slice_of_text(
        text("%s\"position\":1,\"type\":\"%s\"}\n%s\"position\":2,\"type\":\"Last\"}\n", timed,
             first_type, timed)));
    OK(tally_import_events(into, test_read_from_decoder, &input, NULL, &call));
}

/* A handle refuses a file that has been replaced. */
CLAIM(snapshot_does_not_outlive_its_store_even_if_the_next_ends_alike)
{
    if (!store->engine->local) {
        struct model *model = model_of("", "v1");
        import_history(store, "Wrong");
        assert_int_equal(fold_in(store, model), 2);
        tally_store *next = open_store(other_url());
        import_history(next, "Corrected");

        struct snapshot_id id;
        struct snapshot cached = {0};
        assert_true(snapshot_identify("v1", &model->projections[0].query, &id));
        assert_true(snapshot_cache_get(&store->snapshots, &id, &cached));
        snapshot_cache_put(&next->snapshots, &id, &cached);
        buffer_free(&cached.state);
        assert_int_equal(fold_in(next, model), 2);
    }
}

static tally_status throw_as_a_binding_does(void *context, tally_proposal *proposal)
{
    return TALLY_CANCELLED;
}

CLAIM(snapshot_is_stored_by_a_decision_that_fails)
{
    struct model *model = model_of("x", "x-v1");
    append_many("A x", 20);
    tally_decision decision =
        TALLY_DECISION(.projections = model->projections, .projection_count = 1,
                       .projection_options = model->options, .decide = throw_as_a_binding_does);
    FAILS(TALLY_CANCELLED, tally_decide(store, &decision, NULL, &call));
    assert_int_equal(fold_cold(model), 0);
}

CLAIM(snapshot_callbacks_may_decline_or_fail)
{
    struct model *model = model_of("x", "x-v1");
    struct probe *probe = &model->probes[0];
    append_many("A x", 20);
    probe->encodes = TALLY_DECLINED;
    assert_int_equal(fold_in(store, model) + fold_in(store, model), 40);
    probe->encodes = TALLY_IO;
    FAILS(TALLY_IO, tally_fold(store, model->projections, model->options, 1, NULL, &call));
    probe->encodes = TALLY_OK;
    probe->decodes = TALLY_DECLINED;
    assert_int_equal(fold_in(store, model) + fold_in(store, model), 40);
    probe->decodes = TALLY_IO;
    FAILS(TALLY_IO, tally_fold(store, model->projections, model->options, 1, NULL, &call));
    assert_contains(call.message, "decode");
}

CLAIM(snapshot_may_span_entries_but_not_pass_the_limit)
{
    append_many("A x", 430);
    struct model *model = model_of("x", "large");
    model->probes[0].padding = 2 * (size_t)ENTRY_MAX_BYTES - 60; /* the last part has 4 bytes */
    assert_int_equal(fold_in(store, model), 430);
    assert_int_equal(fold_cold(model), 0);

    model = model_of("x", "too-large");
    model->probes[0].padding = TALLY_MAX_SNAPSHOT_BYTES;
    assert_int_equal(fold_in(store, model) + fold_in(store, model), 860);
}

CLAIM(snapshots_in_a_handle_are_bounded_and_the_least_recently_used_go)
{
    struct snapshot large = {.covers.head = 1, .state = {ARRAY(uint8_t, MIB), MIB}};
    struct snapshot found = {0};
    for (uint8_t i = 1; i < 40; i++) {
        snapshot_cache_put(&store->snapshots, &(struct snapshot_id){{i}}, &large);
        assert_true(snapshot_cache_get(&store->snapshots, &(struct snapshot_id){{1}}, &found));
        assert_true(store->snapshots.bytes <= SNAPSHOT_CACHE_BYTES);
    }
    assert_false(snapshot_cache_get(&store->snapshots, &(struct snapshot_id){{2}}, &found));
    assert_true(snapshot_cache_get(&store->snapshots, &(struct snapshot_id){{20}}, &found));
    buffer_free(&found.state);
}

CLAIM(snapshots_are_no_part_of_an_export_or_a_check)
{
    struct model *model = model_of("x", "x-v1");
    append_many("A x", 20);
    const char *before = export_text(store);
    fold_in(store, model);
    assert_true(stored_snapshot(model).size > 0);
    assert_string_equal(export_text(store), before);
    OK(tally_check(store, NULL, NULL, &call));
}

CLAIM(snapshots_can_be_cleared_and_are_then_made_again)
{
    struct model *retired = model_of("x", "x-v1");
    struct model *model = model_of("x", "x-v2");
    append_many("A x", 20);
    fold_in(store, retired);
    fold_in(store, model);
    uint64_t removed = 0;
    OK(tally_snapshot_clear(store, &removed, &call));
    assert_int_equal(removed, 2);
    assert_int_equal(fold_in(store, model), 20);
    assert_int_equal(fold_cold(model), 0);
    assert_int_equal(stored_snapshot(retired).size, 0);
}

CLAIM(snapshots_removed_for_an_erasure_cannot_be_stored_late)
{
    struct model *model = model_of("x", "x-v1");
    append_many("A x", 20);
    fold_in(store, model);
    uint64_t erasures = 0;
    assert_int_equal(cursor_count_erasures(store, &erasures, inner_call()), TALLY_OK);
    assert_int_equal(snapshots_remove_all(store, erasures + 1, inner_call()), TALLY_OK);
    assert_int_equal(snapshots_remove_all(store, erasures, inner_call()), TALLY_OK);

    /* The log's own count has not risen, as for a fold that began before the erasure. */
    assert_int_equal(fold_in(store, model), 20);
    assert_int_equal(stored_snapshot(model).size, 0);
}

CLAIM(latest_only_gives_each_projection_its_own_newest)
{
    struct model *model = model_of("x", NULL);
    for (int i = 1; i < MOST_PROJECTIONS; i++) {
        add(model, text("t%d", i % 7), "unused");
        model->options[i].latest_only = true;
    }
    append("A t1 | B t2 t3 | C t1 x | D t4");
    append_many("E t5 x", 30);
    assert_int_equal(fold_in(store, model), 31);
    decide_against(model, "Rival t2", 1);
}

static const char *random_events(uint64_t *seed)
{
    static const char *const kinds[] = {"A x", "A y", "B x y", "B z", "C x z", "C"};
    const char *words = kinds[test_random_below(seed, COUNT_OF(kinds))];
    for (uint64_t more = test_random_below(seed, 4) == 0 ? 25 : 2; more > 0; more--) {
        words = text("%s | %s", words, kinds[test_random_below(seed, COUNT_OF(kinds))]);
    }
    return words;
}

static struct model *random_model(uint64_t *seed)
{
    static const char *const queries[] = {"x", "x y", "A", "B z | y", "", "z", "Absent"};
    struct model *model = ARRAY(struct model, 1);
    for (uint64_t left = 1 + test_random_below(seed, 4); left > 0; left--) {
        const char *words = queries[test_random_below(seed, COUNT_OF(queries))];
        struct probe *probe = add(model, words, test_random_below(seed, 3) == 0 ? NULL : "v1");
        tally_projection_options *options = &model->options[model->count - 1];
        options->latest_only = test_random_below(seed, 6) == 0;
        options->resume = test_random_below(seed, 2) == 0 ? resume_probe : NULL;
        probe->encodes = test_random_below(seed, 8) == 0 ? TALLY_DECLINED : TALLY_OK;
        probe->decodes = test_random_below(seed, 8) == 0 ? TALLY_DECLINED : TALLY_OK;
        probe->resumes = test_random_below(seed, 3) == 0 ? TALLY_DECLINED : TALLY_OK;
    }
    return model;
}

CLAIM(snapshots_and_retries_agree_with_plain_folds_on_a_random_history)
{
    const char *steps_wanted = getenv("TALLY_TEST_SNAPSHOT_STEPS");
    size_t steps = steps_wanted != NULL   ? strtoul(steps_wanted, NULL, 10)
                   : store->engine->local ? 200
                                          : scaled(40, 12);
    uint64_t seed = steps;
    struct model *watched = model_of("x", "v1");
    struct slice earlier = {0};
    for (size_t step = 0; step < steps; step++) {
        append(random_events(&seed));
        uint64_t mishap = test_random_below(&seed, 12);
        if (mishap == 0) {
            assert_int_equal(snapshots_remove_all(store, 0, inner_call()), TALLY_OK);
        } else if (mishap == 1) {
            earlier = stored_snapshot(watched);
        } else if (mishap == 2) {
            plant_snapshot(store, watched, earlier);
        }
        if (mishap < 5) {
            snapshot_cache_clear(&store->snapshots);
        }
        if (test_random_below(&seed, 2) == 0) {
            fold_in(store, random_model(&seed));
        } else {
            struct model *model = random_model(&seed);
            decide_against(model, random_events(&seed), (int)test_random_below(&seed, 2));
        }
    }
}
