/* Runners under their leases: who works, what a failure leaves behind, and what is done once. */
#include <stdio.h>
#include <unistd.h>

#include "core/store.h"

/* Last, since its variables have the names of the library's parameters. */
#include "contract/suite.h"

/* A runner of the checkpoint "view", which keeps a diary of what it is given. */
struct view {
    tally_run_state state;
    char diary[256];
    const char *failing_type; /* a delivery that has one of these fails */
    int failures_left;
    uint64_t model; /* the position that it keeps, for `resume` */
    void (*meanwhile)(struct view *view, const tally_event *event);
};

static void note(struct view *view, const char *word)
{
    size_t size = strlen(view->diary);
    snprintf(view->diary + size, sizeof view->diary - size, "%s", word);
}

static tally_status take_batch(void *context, const tally_event *const *events, size_t count)
{
    struct view *view = context;
    bool fails = false;
    for (size_t i = 0; i < count; i++) {
        note(view, events[i]->type);
        fails |= view->failing_type != NULL && strstr(view->failing_type, events[i]->type) != NULL;
    }
    if (view->meanwhile != NULL) {
        view->meanwhile(view, events[0]);
    }
    fails = fails && view->failures_left-- != 0;
    note(view, fails ? "! " : " ");
    if (fails) {
        snprintf(view->state.error, sizeof view->state.error, "no\ngood");
        return TALLY_IO;
    }
    view->model = events[count - 1]->position;
    return TALLY_OK;
}

static tally_status take_one(void *context, const tally_event *event)
{
    return take_batch(context, &event, 1);
}

static tally_status resume(void *context, uint64_t *position)
{
    *position = ((struct view *)context)->model;
    return TALLY_OK;
}

static tally_status run_on(tally_store *on, struct view *view, tally_runner runner,
                           tally_call *caller)
{
    view->diary[0] = '\0';
    view->state = TALLY_RUN_STATE();
    runner.size = sizeof runner;
    runner.checkpoint = "view";
    runner.context = view;
    runner.state = &view->state;
    runner.handle = runner.handle_batch == NULL && runner.react == NULL ? take_one : NULL;
    return tally_run(on, &runner, caller);
}

#define CATCH_UP(view, ...)                                                                        \
    run_on(store, view, (tally_runner){.until_caught_up = true, __VA_ARGS__}, &call)

static tally_status show(void *context, const tally_checkpoint *one)
{
    const char **words = context;
    *words = text("%s%s=%" PRIu64 "%s%s", *words, one->name, one->position,
                  one->owner != NULL ? " by " : "", one->owner != NULL ? one->owner : "");
    *words = one->error == NULL
                 ? text("%s;", *words)
                 : text("%s, %s at %" PRIu64 ";", *words, one->error, one->error_position);
    return TALLY_OK;
}

static const char *survey(void)
{
    const char *words = "";
    OK(tally_checkpoint_survey(store, NULL, show, &words, &call));
    return words;
}

CLAIM(lease_has_one_holder_and_a_rising_token)
{
    append("A | B");
    tally_lease first;
    tally_lease second;
    OK(tally_checkpoint_advance(store, "b", 1, NULL, &call));
    OK(tally_lease_acquire(store, "c", "zoe", TALLY_MAX_LEASE_MS, &second, &call));
    OK(tally_lease_acquire(store, "a", "ada", TALLY_MAX_LEASE_MS, &first, &call));
    FAILS(TALLY_CONFLICT, tally_lease_acquire(another_handle(), "a", "bob", 0, &second, &call));
    assert_contains(call.message, "leased to ada");
    assert_string_equal(survey(), "a=0 by ada;b=1;c=0 by zoe;");
    first.position = 1;
    OK(tally_lease_renew(store, "a", &first, &call));
    OK(tally_lease_release(store, "a", &first, &call));
    OK(tally_lease_release(store, "a", &first, &call));
    FAILS(TALLY_CONFLICT, tally_lease_renew(store, "a", &first, &call));

    OK(tally_lease_acquire(store, "a", "bob", TALLY_MAX_LEASE_MS, &second, &call));
    assert_true(second.token > first.token);
    assert_int_equal(second.position, 1);
    first.position = 2;
    FAILS(TALLY_CONFLICT, tally_lease_renew(store, "a", &first, &call));
    FAILS(TALLY_CONFLICT, tally_lease_release(store, "a", &first, &call));
    OK(tally_checkpoint_delete(store, "c", &call));
    assert_string_equal(survey(), "a=1 by bob;b=1;");

    OK(tally_checkpoint_delete(store, "a", &call));
    FAILS(TALLY_CONFLICT, tally_lease_renew(store, "a", &second, &call));
    OK(tally_lease_acquire(store, "a", NULL, 0, &first, &call));
    assert_true(first.token > second.token);
}

CLAIM(runner_takes_over_from_a_holder_that_has_stopped)
{
    uint64_t last = append("A | B");
    tally_lease dead;
    OK(tally_lease_acquire(store, "view", "dead", 200, &dead, &call));
    struct view view = {0};
    OK(CATCH_UP(&view, .owner = "heir"));
    assert_string_equal(view.diary, "A B ");
    assert_true(view.state.token > dead.token);
    assert_string_equal(survey(), text("view=%" PRIu64 ";", last));
    FAILS(TALLY_CONFLICT, tally_lease_renew(store, "view", &dead, &call));
}

CLAIM(runner_that_stands_by_ends_by_its_deadline_its_timeout_or_the_work_of_another)
{
    tally_lease other;
    OK(tally_lease_acquire(store, "view", "other", TALLY_MAX_LEASE_MS, &other, &call));
    other.position = append("A");
    struct view view = {0};
    FAILS(TALLY_BUSY, CATCH_UP(&view, .time_left_ms = 50));
    assert_contains(call.message, "deadline");
    OK(run_on(store, &view, (tally_runner){.time_left_ms = 50}, &call));
    call = TALLY_CALL(.timeout_ms = 200);
    FAILS(TALLY_BUSY, CATCH_UP(&view, .limit = 0));

    call = TALLY_CALL(.timeout_ms = PATIENCE_MS);
    OK(tally_lease_renew(store, "view", &other, &call));
    OK(CATCH_UP(&view, .resume = resume));
    assert_string_equal(view.diary, "");
    assert_true(view.state.caught_up);
    assert_int_equal(view.state.position, other.position);
}

static tally_status catch_up_in_a_race(struct racer *racer)
{
    struct view view = {0};
    tally_status status = run_on(
        racer->store, &view,
        (tally_runner){.until_caught_up = true, .lease_ms = TALLY_MAX_LEASE_MS}, &racer->call);
    racer->value = (int64_t)view.state.handled;
    return status;
}

CLAIM(runners_that_overlap_handle_each_event_once)
{
    OK(APPEND(NULL, bulk("A", 30, 8)));
    struct racer *racers = race(4, catch_up_in_a_race, NULL);
    assert_all_ok(racers, 4);
    assert_int_equal(racers[0].value + racers[1].value + racers[2].value + racers[3].value, 30);
}

static void take_long(struct view *view, const tally_event *event)
{
    usleep(450 * 1000);
}

CLAIM(runner_stops_before_a_call_that_would_pass_its_deadline)
{
    OK(APPEND(NULL, bulk("A", 20, 8)));
    struct view view = {.meanwhile = take_long};
    FAILS(TALLY_BUSY, CATCH_UP(&view, .time_left_ms = 1000));
    assert_in_range(view.state.handled, 0, 1);
    assert_int_equal(checkpoint("view"), view.model);
}

static void reset_at_b(struct view *view, const tally_event *event)
{
    if (strcmp(event->type, "B") == 0) {
        OK(tally_checkpoint_reset(store, "view", 0, &call));
        usleep(60 * 1000);
    }
}

CLAIM(runner_that_is_fenced_off_saves_nothing_and_stops_at_its_next_event)
{
    append("A | B | C");
    struct view view = {.meanwhile = reset_at_b};
    FAILS(TALLY_CONFLICT, CATCH_UP(&view, .limit = 0));
    assert_string_equal(view.diary, "A B ");
    assert_string_equal(survey(), "view=0;");
    FAILS(TALLY_CONFLICT, run_on(store, &view, (tally_runner){0}, &call));
    assert_string_equal(view.diary, "A B ");
    assert_false(view.state.gave_up);
}

/* A process that freezes for a minute while the answer to one read of its lease is on its way. Its
 * monotonic clock stands still meanwhile, so its renewing thread sleeps on. */
static struct {
    tally_store *store;
    struct host host;
    struct engine_ops ops;
    const struct engine_ops *real_ops;
    _Atomic int64_t frozen_us;
    int reads_left;
    bool is_fenced_off;
} freezer;

static int64_t wall_after_freeze(const struct host *host)
{
    return host_system.wall_us(host) + atomic_load(&freezer.frozen_us);
}

static tally_status read_and_freeze(struct engine *engine, struct entry_read *read,
                                    struct call *inner)
{
    tally_status status = freezer.real_ops->entry_read(engine, read, inner);
    if (read->kind == REGISTER_LEASE && --freezer.reads_left == 0) {
        atomic_store(&freezer.frozen_us, 60 * SECOND_US);
        if (freezer.is_fenced_off) {
            OK(tally_lease_acquire(freezer.store, "view", "heir", 0, &(tally_lease){0}, NULL));
        }
    }
    return status;
}

static tally_status catch_up_with_a_freeze(struct view *view, int at_read, bool is_fenced_off)
{
    if (!store->engine->local) {
        skip(); /* the other engines' clocks are their servers' */
    }
    freezer.host = host_system;
    freezer.host.wall_us = wall_after_freeze;
    freezer.frozen_us = 0;
    freezer.reads_left = at_read;
    freezer.is_fenced_off = is_fenced_off;
    OK(store_open_on(&freezer.host, "memory:", NULL, &freezer.store, &call));
    freezer.real_ops = freezer.store->engine->ops;
    freezer.ops = *freezer.real_ops;
    freezer.ops.entry_read = read_and_freeze;
    freezer.store->engine->ops = &freezer.ops;
    OK(tally_append(freezer.store, COMMANDS(bulk("A", 3, 8)), NULL, NULL, &call));
    tally_status status = run_on(freezer.store, view, (tally_runner){.limit = 3}, &call);
    tally_close(freezer.store);
    return status;
}

CLAIM(runner_that_froze_while_it_asked_about_its_lease_asks_again)
{
    struct view view = {0};
    FAILS(TALLY_CONFLICT, catch_up_with_a_freeze(&view, 2, true));
    assert_string_equal(view.diary, "");
}

static void try_to_take_over(struct view *view, const tally_event *event)
{
    tally_status status =
        tally_lease_acquire(freezer.store, "view", "heir", 0, &(tally_lease){0}, NULL);
    note(view, status == TALLY_CONFLICT ? "" : "?");
}

CLAIM(runner_that_froze_while_it_read_the_clock_gets_a_whole_lease)
{
    struct view view = {.meanwhile = try_to_take_over};
    OK(catch_up_with_a_freeze(&view, 1, false));
    assert_string_equal(view.diary, "A A A ");
}

CLAIM(runner_retries_a_handler_and_then_leaves_its_error_to_be_skipped)
{
    uint64_t a = append("A");
    uint64_t b = append("B");
    uint64_t c = append("C");
    struct view view = {.failing_type = "B", .failures_left = -1};
    FAILS(TALLY_INVALID, tally_checkpoint_skip(store, "view", NULL, &call));
    FAILS(TALLY_IO, CATCH_UP(&view, .max_attempts = 3));
    assert_string_equal(view.diary, "A B! B! B! ");
    assert_contains(call.message, text("position %" PRIu64 ", at attempt 3: no?good", b));
    assert_true(view.state.gave_up);
    assert_string_equal(survey(), text("view=%" PRIu64 ", no?good at %" PRIu64 ";", a, b));

    uint64_t skipped = 0;
    OK(tally_checkpoint_skip(store, "view", &skipped, &call));
    assert_int_equal(skipped, b);
    FAILS(TALLY_INVALID, tally_checkpoint_skip(store, "view", NULL, &call));
    view = (struct view){.failing_type = "C", .failures_left = 1};
    OK(CATCH_UP(&view, .limit = 0));
    assert_string_equal(view.diary, "C! C ");
    assert_string_equal(survey(), text("view=%" PRIu64 ";", c));
}

CLAIM(runner_halves_a_failing_batch_until_one_event_is_at_fault)
{
    append("A | B | C | D | E | F | G | H | I | J");
    struct view view = {.failing_type = "C", .failures_left = -1};
    FAILS(TALLY_IO,
          CATCH_UP(&view, .handle_batch = take_batch, .batch_size = 4, .max_attempts = 1));
    assert_string_equal(view.diary, "ABCD! AB CD! C! ");
    OK(tally_checkpoint_skip(store, "view", NULL, &call));
    OK(CATCH_UP(&view, .handle_batch = take_batch, .batch_size = 4));
    assert_string_equal(view.diary, "DEFG HIJ ");
}

CLAIM(runner_goes_back_to_whole_batches_when_a_failure_has_passed)
{
    append("A | B | C | D | E | F | G | H | I | J");
    struct view view = {.failing_type = "A", .failures_left = 4};
    OK(CATCH_UP(&view, .handle_batch = take_batch, .batch_size = 8));
    assert_string_equal(view.diary, "ABCDEFGH! ABCD! AB! A! A BCDEFGHI J ");
}

static bool has_failed(void *view)
{
    return strchr(((struct view *)view)->diary, '!') != NULL;
}

CLAIM(runners_too_short_to_halve_a_batch_show_its_error_and_still_find_the_event)
{
    append("A | B | C | D | E | F | G | H");
    struct view view = {.failing_type = "B", .failures_left = -1};
    const tally_runner runner = {.handle_batch = take_batch, .resume = resume};
    tally_call brief = TALLY_CALL(.cancelled = has_failed, .context = &view);
    assert_int_equal(run_on(store, &view, runner, &brief), TALLY_CANCELLED);
    assert_string_equal(survey(), "view=0, no?good at 0;");
    FAILS(TALLY_INVALID, tally_checkpoint_skip(store, "view", NULL, &call));
    assert_int_equal(run_on(store, &view, runner, &brief), TALLY_CANCELLED);
    assert_string_equal(view.diary, "A BCDEFGH! ");
    assert_int_equal(run_on(store, &view, runner, &brief), TALLY_CANCELLED);
    assert_string_equal(view.diary, "B! ");
    assert_contains(survey(), text("no?good at %" PRIu64 ";", view.model + 1));
}

static void commit_and_fail(struct view *view, const tally_event *event)
{
    note(view, text("%" PRIu64, view->state.attempt));
    view->model = event->position;
}

CLAIM(runner_forgets_a_failure_whose_work_the_read_model_has_after_all)
{
    append("A | B");
    struct view view = {.failing_type = "A", .failures_left = -1, .meanwhile = commit_and_fail};
    OK(CATCH_UP(&view, .resume = resume));
    assert_string_equal(view.diary, "A1! B1 ");
}

static void check_place(struct view *view, const tally_event *event)
{
    assert_int_equal(view->state.after, view->model);
    assert_true(checkpoint("view") < event->position);
}

CLAIM(runner_resumes_where_the_read_model_stands_and_keeps_the_checkpoint_true)
{
    struct view view = {.meanwhile = check_place, .model = append("A x")};
    uint64_t last = append("B x | C x | D x | E y");
    const tally_query x = *query("x");
    OK(CATCH_UP(&view, .resume = resume, .query = x));
    assert_string_equal(view.diary, "B C D ");
    OK(CATCH_UP(&view, .resume = resume, .query = x));
    assert_string_equal(view.diary, "");
    assert_int_equal(checkpoint("view"), last);

    view = (struct view){.meanwhile = check_place, .failing_type = "BC", .failures_left = -1};
    for (const char *const *diary = (const char *[]){"A B! ", "C! ", NULL}; *diary != NULL;
         diary++) {
        FAILS(TALLY_IO, CATCH_UP(&view, .resume = resume, .query = x, .max_attempts = 1));
        assert_string_equal(view.diary, *diary);
        OK(tally_checkpoint_skip(store, "view", NULL, &call));
    }
    OK(CATCH_UP(&view, .resume = resume, .query = x));
    assert_string_equal(view.diary, "D ");
    assert_int_equal(checkpoint("view"), last);

    view.model = last + 1;
    FAILS(TALLY_INVALID, CATCH_UP(&view, .resume = resume));
    assert_string_equal(survey(), text("view=%" PRIu64 ";", last));
}

/* Proposes an event of the type in `failing_type`, but nothing for a B. */
static tally_status react(void *context, const tally_event *event, tally_proposal *proposal)
{
    struct view *view = context;
    note(view, event->type);
    return strcmp(event->type, "B") == 0
               ? TALLY_OK
               : tally_proposal_add(proposal, &(tally_event){.type = view->failing_type});
}

CLAIM(runner_appends_one_reaction_for_each_event_whatever_a_repeat_would_propose)
{
    append("A x | B x | C x");
    const tally_query x = *query("x");
    struct view view = {.failing_type = ""};
    FAILS(TALLY_INVALID, CATCH_UP(&view, .react = react, .query = x, .max_attempts = 1));
    assert_contains(survey(), " at 1;");
    view.failing_type = "First";
    OK(CATCH_UP(&view, .react = react, .query = x));
    OK(tally_checkpoint_reset(store, "view", 0, &call));
    view.failing_type = "Second";
    OK(CATCH_UP(&view, .react = react, .query = x));
    assert_string_equal(view.diary, "B");
    assert_log("A x | B x | C x | First | First");
}

CLAIM(runner_refuses_options_that_make_no_sense)
{
    struct view view = {0};
    FAILS(TALLY_INVALID, CATCH_UP(&view, .react = react, .handle_batch = take_batch));
    FAILS(TALLY_INVALID, CATCH_UP(&view, .batch_size = 2));
    FAILS(TALLY_INVALID,
          CATCH_UP(&view, .handle_batch = take_batch, .batch_size = TALLY_MAX_BATCH_SIZE + 1));
    FAILS(TALLY_INVALID, CATCH_UP(&view, .limit = 2));
    FAILS(TALLY_INVALID, CATCH_UP(&view, .lease_ms = 1));
    FAILS(TALLY_INVALID, CATCH_UP(&view, .lease_ms = UINT64_MAX));
    FAILS(TALLY_INVALID, CATCH_UP(&view, .owner = "two\nlines"));
    FAILS(TALLY_INVALID, CATCH_UP(&view, .owner = text("%0129d", 0)));
}

static tally_status delete_view(void *context)
{
    return tally_checkpoint_delete(store, "view", NULL);
}

CLAIM(runner_that_stands_by_ends_when_its_checkpoint_is_deleted)
{
    tally_lease other;
    OK(tally_lease_acquire(store, "view", "other", TALLY_MAX_LEASE_MS, &other, &call));
    other.position = append("A");
    OK(tally_lease_renew(store, "view", &other, &call));
    struct view view = {0};
    FAILS(TALLY_CONFLICT, run_on(store, &view, (tally_runner){.caught_up = delete_view}, &call));
    assert_string_equal(view.diary, "");
    assert_string_equal(survey(), "");
}

static void erase_tagged(struct view *view, const tally_event *event)
{
    OK(tally_erase(store, &TALLY_ERASURE(.query = *query("x"), .yes = true), NULL, &call));
}

CLAIM(runner_keeps_no_error_text_past_an_erasure)
{
    const tally_event secret = {
        .type = "A", .tags = (const char *[]){"x"}, .tag_count = 1, .data = "1", .data_size = 1};
    struct view view = {.failing_type = "A", .failures_left = -1};
    OK(append_event(&secret));
    FAILS(TALLY_IO, CATCH_UP(&view, .max_attempts = 1));
    erase_tagged(&view, NULL);
    assert_string_equal(survey(), "view=0,  at 1;");

    OK(append_event(&secret));
    view.meanwhile = erase_tagged;
    FAILS(TALLY_IO, CATCH_UP(&view, .max_attempts = 1));
    assert_string_equal(survey(), "view=0,  at 1;");
}
