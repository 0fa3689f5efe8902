/* Checkpoints, and the runner that keeps one. */
#include "contract/suite.h"

static uint64_t advance(const char *name, uint64_t position)
{
    uint64_t current = UINT64_MAX;
    OK(tally_checkpoint_advance(store, name, position, &current, &call));
    return current;
}

CLAIM(checkpoint_only_moves_forward_unless_it_is_reset)
{
    OK(APPEND(NULL, bulk("A", 12, 8)));
    assert_int_equal(checkpoint("p"), 0);
    assert_int_equal(advance("p", 5), 5);
    assert_int_equal(advance("p", 5), 5);
    assert_int_equal(advance("p", 3), 5);
    assert_int_equal(checkpoint("p"), 5);
    OK(tally_checkpoint_reset(store, "p", 2, &call));
    assert_int_equal(advance("p", 1), 2);
    assert_int_equal(advance("p", 3), 3);
}

CLAIM(checkpoint_cannot_lie_above_the_last_position)
{
    uint64_t last = append("A");
    uint64_t reported = 0;
    OK(tally_last_position(store, &reported, &call));
    assert_int_equal(reported, last);
    FAILS(TALLY_INVALID, tally_checkpoint_advance(store, "p", last + 1, NULL, &call));
    FAILS(TALLY_INVALID, tally_checkpoint_reset(store, "p", 1000, &call));
    assert_contains(call.message, text("is 1000, but the log's last position is %" PRIu64, last));
    assert_string_equal(checkpoints_of(store), "");
    assert_int_equal(advance("p", last), last);
}

CLAIM(checkpoints_and_counters_of_one_name_are_apart)
{
    OK(APPEND(NULL, bulk("A", 12, 8)));
    advance("same", 5);
    advance("other", 1);
    assert_int_equal(checkpoint("unseen"), 0);
    assert_int_equal(counter_next("same", 1), 1);
    assert_string_equal(checkpoints_of(store), "other=1 same=5 ");
    assert_string_equal(counters_of(store), "same=1 ");
}

static tally_status advance_to_index(struct racer *racer)
{
    uint64_t current = 0;
    tally_status status =
        tally_checkpoint_advance(racer->store, "p", racer->index, &current, &racer->call);
    racer->value = (int64_t)current;
    return status;
}

CLAIM(checkpoint_in_a_race_ends_at_the_highest)
{
    OK(APPEND(NULL, bulk("A", 12, 8)));
    struct racer *racers = race(12, advance_to_index, NULL);
    assert_all_ok(racers, 12);
    for (size_t i = 0; i < 12; i++) {
        assert_in_range(racers[i].value, i, 11);
    }
    assert_int_equal(checkpoint("p"), 11);
}

CLAIM(checkpoint_wait_ends_by_arrival_timeout_or_cancellation)
{
    OK(APPEND(NULL, bulk("A", 12, 8)));
    advance("p", 5);
    OK(tally_checkpoint_wait(store, "p", 4, &call));
    OK(tally_checkpoint_wait(store, "p", 5, &call));
    OK(tally_checkpoint_wait(store, "unseen", 0, &call));

    call = TALLY_CALL(.timeout_ms = 50);
    FAILS(TALLY_BUSY, tally_checkpoint_wait(store, "p", 6, &call));
    call = TALLY_CALL(.cancelled = cancel_after, .context = &(int){2});
    FAILS(TALLY_CANCELLED, tally_checkpoint_wait(store, "p", 6, &call));
}

CLAIM(timeout_of_the_store_serves_calls_that_set_none)
{
    tally_store *brief = NULL;
    OK(tally_open(store_url(), &TALLY_OPEN_OPTIONS(.timeout_ms = 50), &brief,
                  &TALLY_CALL(.timeout_ms = PATIENCE_MS)));
    int64_t start_ms = now_ms();
    tally_status status = tally_checkpoint_wait(brief, "p", 1, &call);
    tally_close(brief);
    FAILS(TALLY_BUSY, status);
    assert_in_range(now_ms() - start_ms, 49, PATIENCE_MS);
}

/* A projection of the events tagged x, which keeps a diary of its callbacks. */
struct view {
    const char *diary;
    const char *failing_type;
    tally_status flush_result;
    uint64_t handled;
    uint64_t flushed;
    bool saved_before_flush;
    uint64_t saved_when_caught_up;
};

static tally_status handle(void *context, const tally_event *handled)
{
    struct view *view = context;
    if (view->failing_type != NULL && strcmp(handled->type, view->failing_type) == 0) {
        return TALLY_DECLINED;
    }
    view->diary = text("%s%s ", view->diary, handled->type);
    view->handled = handled->position;
    return TALLY_OK;
}

static tally_status flush(void *context)
{
    struct view *view = context;
    uint64_t saved = 0;
    tally_status status = tally_checkpoint_get(store, "view", &saved, NULL);
    view->saved_before_flush |= view->handled > view->flushed && saved >= view->handled;
    view->flushed = view->handled;
    return status == TALLY_OK ? view->flush_result : status;
}

static tally_status note_caught_up(void *context)
{
    struct view *view = context;
    view->diary = text("%scaught-up ", view->diary);
    return tally_checkpoint_get(store, "view", &view->saved_when_caught_up, NULL);
}

static tally_runner runner_of(struct view *view, bool until_caught_up)
{
    view->diary = "";
    return TALLY_RUNNER(.checkpoint = "view", .query = *query("x"), .context = view,
                        .handle = handle, .flush = flush, .caught_up = note_caught_up,
                        .until_caught_up = until_caught_up);
}

static tally_status catch_up(struct view *view)
{
    tally_runner runner = runner_of(view, true);
    return tally_run(store, &runner, &call);
}

CLAIM(runner_resumes_from_its_checkpoint_and_moves_it_past_other_events)
{
    struct view view = {0};
    uint64_t last = append("A x | B y | C x | D y");
    OK(catch_up(&view));
    assert_string_equal(view.diary, "A C caught-up ");
    assert_int_equal(view.saved_when_caught_up, last);
    assert_int_equal(view.flushed, view.handled);

    last = append("E x | F y");
    OK(catch_up(&view));
    assert_string_equal(view.diary, "E caught-up ");
    assert_int_equal(checkpoint("view"), last);
    assert_false(view.saved_before_flush);

    OK(tally_checkpoint_reset(store, "view", 0, &call));
    OK(catch_up(&view));
    assert_string_equal(view.diary, "A C E caught-up ");
}

CLAIM(runner_delivers_again_the_event_that_its_handler_failed_on)
{
    append("A x | B x | C x");
    struct view view = {.failing_type = "B"};
    FAILS(TALLY_DECLINED, catch_up(&view));
    assert_string_equal(view.diary, "A ");
    assert_true(checkpoint("view") <= view.flushed);

    view.failing_type = NULL;
    OK(catch_up(&view));
    assert_contains(view.diary, "B C caught-up ");
}

CLAIM(runner_saves_nothing_that_was_not_flushed)
{
    append("A x");
    struct view view = {.flush_result = TALLY_IO};
    FAILS(TALLY_IO, catch_up(&view));
    assert_string_equal(view.diary, "A ");
    assert_int_equal(checkpoint("view"), 0);
}

CLAIM(runner_needs_only_a_checkpoint_and_a_handler)
{
    uint64_t last = append("A | B");
    struct view view = {.diary = ""};
    tally_runner runner = TALLY_RUNNER(.handle = handle, .context = &view, .until_caught_up = true);
    FAILS(TALLY_INVALID, tally_run(store, &runner, &call));
    FAILS(TALLY_INVALID, tally_run(store, &TALLY_RUNNER(.checkpoint = "view"), &call));
    runner.checkpoint = "view";
    OK(tally_run(store, &runner, &call));
    assert_string_equal(view.diary, "A B ");
    assert_int_equal(checkpoint("view"), last);
}

struct live {
    struct view view;
    atomic_bool stop;
};

static bool is_stopped(void *context)
{
    return ((struct live *)context)->stop;
}

static tally_status run_or_write_and_wait(struct racer *racer)
{
    struct live *live = racer->context;
    if (racer->index == 0) {
        tally_runner runner = runner_of(&live->view, false);
        racer->call = TALLY_CALL(.cancelled = is_stopped, .context = live);
        return tally_run(racer->store, &runner, &racer->call);
    }
    const char *writes[] = {"A x", "B y", "C x | D y"};
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < COUNT_OF(writes) && status == TALLY_OK; i++) {
        status = racer_append(racer, command(writes[i], NULL));
        if (status == TALLY_OK) {
            status = tally_checkpoint_wait(racer->store, "view", racer->receipt.last, &racer->call);
        }
    }
    live->stop = true;
    return status;
}

CLAIM(runner_follows_the_log_so_that_writers_can_wait_for_it)
{
    struct live live = {0};
    struct racer *racers = race(2, run_or_write_and_wait, &live);
    assert_ok(racers[1].status, racers[1].call);
    assert_status(racers[0].status, TALLY_CANCELLED, racers[0].call);
    assert_string_equal(live.view.diary,
                        live.view.diary[0] == 'A' ? "A caught-up C " : "caught-up A C ");
    assert_false(live.view.saved_before_flush);
}
