/* tally_decide. */
#include "contract/suite.h"

struct seen {
    int count;
    uint64_t latest;
};

static void forget(void *state)
{
    *(struct seen *)state = (struct seen){0};
}

static tally_status note(void *state, const tally_event *folded)
{
    struct seen *seen = state;
    *seen = (struct seen){seen->count + 1, folded->position};
    return strcmp(folded->type, "Unreadable") == 0 ? TALLY_DAMAGED : TALLY_OK;
}

/* A decision over the events tagged x and those tagged y. */
struct plan {
    struct seen x;
    struct seen y;
    tally_projection projections[2];
    tally_decision decision;

    tally_command proposed;
    int capacity; /* declines once x has this many events */

    const char *intruder; /* appended behind the decision's back... */
    int intrusions;       /* ...in this many attempts */
    int attempts;
};

static tally_status follow_plan(void *context, tally_proposal *proposal)
{
    struct plan *plan = context;
    if (plan->attempts++ < plan->intrusions) {
        append(plan->intruder);
    }
    for (size_t i = 0; i < plan->proposed.event_count; i++) {
        tally_proposal_add(proposal, &plan->proposed.events[i]);
    }
    return plan->x.count < plan->capacity ? TALLY_OK : TALLY_DECLINED;
}

static struct plan *plan_to(const char *event_words)
{
    struct plan *plan = ARRAY(struct plan, 1);
    *plan = (struct plan){
        .x = {.count = 99},
        .projections = {{*query("x"), &plan->x, forget, note},
                        {*query("y"), &plan->y, forget, note}},
        .decision = TALLY_DECISION(.projections = plan->projections, .projection_count = 2,
                                   .decide = follow_plan, .context = plan),
        .proposed = command(event_words, NULL),
        .capacity = INT32_MAX,
    };
    return plan;
}

static struct plan *plan_against(const char *intruder, int intrusions)
{
    struct plan *plan = plan_to("Decided");
    plan->intruder = intruder;
    plan->intrusions = intrusions;
    return plan;
}

static tally_status decide(struct plan *plan)
{
    return tally_decide(store, &plan->decision, &receipt, &call);
}

CLAIM(decision_folds_into_each_projection_only_its_own_events)
{
    uint64_t last = append("A x | B x y | C z | D x");
    struct plan *plan = plan_to("E x | F");
    OK(decide(plan));
    assert_int_equal(plan->x.count, 3);
    assert_int_equal(plan->x.latest, last);
    assert_int_equal(plan->y.count, 1);

    struct found added = read_events("", READ(.after = last));
    assert_found(added, plan->proposed);
    assert_int_equal(receipt.first, added.events[0].position);
    assert_int_equal(receipt.last, added.events[1].position);
}

CLAIM(decision_starts_again_from_a_clean_state_after_a_conflict)
{
    append("A x");
    struct plan *plan = plan_against("Intruder y", 2);
    OK(decide(plan));
    assert_int_equal(plan->attempts, 3);
    assert_int_equal(plan->x.count, 1);
    assert_int_equal(plan->y.count, 2);
    assert_string_equal(call.message, "");
    assert_log("A x | Intruder y | Intruder y | Decided");
}

CLAIM(decision_is_not_disturbed_by_events_outside_its_boundary)
{
    struct plan *plan = plan_against("Intruder z", 5);
    OK(decide(plan));
    assert_int_equal(plan->attempts, 1);
}

CLAIM(decision_with_a_projection_of_everything_is_disturbed_by_anything)
{
    struct plan *plan = plan_against("Intruder z", 1);
    plan->projections[1].query = *query("");
    OK(decide(plan));
    assert_int_equal(plan->attempts, 2);
    assert_int_equal(plan->x.count, 0);
    assert_int_equal(plan->y.count, 1);
}

CLAIM(decision_that_keeps_losing_ends_by_attempts_timeout_or_cancellation)
{
    struct plan *plan = plan_against("Intruder x", INT32_MAX);
    plan->decision.max_attempts = 2;
    FAILS(TALLY_CONFLICT, decide(plan));
    assert_int_equal(plan->attempts, 2);

    plan->decision.max_attempts = 0;
    tally_call brief = TALLY_CALL(.timeout_ms = 100);
    assert_status(tally_decide(store, &plan->decision, NULL, &brief), TALLY_BUSY, brief);
    tally_call impatient = TALLY_CALL(.cancelled = cancel_after, .context = &(int){2});
    assert_status(tally_decide(store, &plan->decision, NULL, &impatient), TALLY_CANCELLED,
                  impatient);
    assert_read("Decided", NULL, "");
}

CLAIM(decision_that_declines_or_proposes_nothing_stores_nothing)
{
    append("A x");
    struct plan *plan = plan_to("B");
    plan->capacity = 1;
    FAILS(TALLY_DECLINED, decide(plan));

    plan = plan_to("B");
    plan->proposed.event_count = 0;
    receipt = (tally_receipt){1, 1, true};
    OK(decide(plan));
    assert_true(receipt.first == 0 && receipt.last == 0 && !receipt.repeated);
    assert_log("A x");
}

CLAIM(decision_fails_with_a_bad_proposal_even_if_it_takes_no_notice)
{
    struct plan *plan = plan_to("B");
    tally_event *events = event("Good | Bad | Good");
    set_data(&events[1], "{");
    plan->proposed = (tally_command){events, 3, NULL};
    FAILS(TALLY_INVALID, decide(plan));
    assert_contains(call.message, "data");
    assert_log("");
}

CLAIM(decision_ends_with_the_failure_of_a_fold)
{
    append("Unreadable y");
    struct plan *plan = plan_to("B");
    FAILS(TALLY_DAMAGED, decide(plan));
    assert_int_equal(plan->attempts, 0);
}

CLAIM(decision_needs_a_projection_and_a_decide_function)
{
    struct plan *plan = plan_to("A");
    plan->decision.projection_count = 0;
    FAILS(TALLY_INVALID, decide(plan));
    plan = plan_to("A");
    plan->decision.decide = NULL;
    FAILS(TALLY_INVALID, decide(plan));
    plan = plan_to("A");
    plan->projections[1].fold = NULL;
    FAILS(TALLY_INVALID, decide(plan));
}

CLAIM(decision_on_the_latest_events_folds_only_those_and_is_still_guarded)
{
    append("A x | B y | C x | D z");
    struct plan *plan = plan_against("Intruder y", 1);
    plan->decision.latest_only = true;
    OK(decide(plan));
    assert_int_equal(plan->attempts, 2);
    assert_int_equal(plan->x.count, 1);
    assert_int_equal(plan->x.latest, read_events("C", NULL).events[0].position);
    assert_int_equal(plan->y.count, 1);
    assert_int_equal(plan->y.latest, read_events("Intruder", NULL).events[0].position);
}

static tally_status propose_from_the_stack(void *context, tally_proposal *proposal)
{
    char type[] = "A";
    tally_status status = TALLY_OK;
    for (; type[0] < 'C' && status == TALLY_OK; type[0]++) {
        status = tally_proposal_add(proposal, &(tally_event){.type = type});
    }
    return status;
}

CLAIM(decision_copies_what_is_proposed)
{
    struct plan *plan = plan_to("Unused");
    plan->decision.decide = propose_from_the_stack;
    OK(decide(plan));
    assert_log("A | B");
}

static tally_status take_a_seat(struct racer *racer)
{
    struct plan *plan = plan_to("Seated x");
    plan->capacity = *(const int *)racer->context;
    return tally_decide(racer->store, &plan->decision, NULL, &racer->call);
}

CLAIM(decisions_in_a_race_fill_the_capacity_exactly)
{
    int capacity = (int)scaled(10, 3);
    size_t count = scaled(30, 6);
    assert_int_equal(winners(race(count, take_a_seat, &capacity), count, TALLY_DECLINED), capacity);
    assert_int_equal(read_events("x", NULL).count, capacity);
}

/* ---- Keys ---- */

/* Issues the number after the latest, unless it is above the plan's capacity. */
static tally_status issue_number(void *context, tally_proposal *proposal)
{
    struct plan *plan = context;
    plan->attempts++;
    return plan->x.count >= plan->capacity
               ? TALLY_DECLINED
               : tally_proposal_add(proposal, event(text("Invoice%d x", plan->x.count + 1)));
}

static struct plan *plan_invoice(const char *key, int capacity)
{
    struct plan *plan = plan_to("Unused");
    plan->decision.decide = issue_number;
    plan->decision.key = key;
    plan->capacity = capacity;
    return plan;
}

CLAIM(decision_repeated_under_its_key_gets_the_first_receipt_whatever_it_would_now_say)
{
    OK(decide(plan_invoice("a", 9)));
    tally_receipt first = receipt;
    OK(decide(plan_invoice("b", 9)));
    assert_false(first.repeated || receipt.repeated);

    struct plan *silent = plan_to("Unused");
    silent->proposed.event_count = 0;
    silent->decision.key = "a";
    struct plan *repeats[] = {plan_invoice("a", 9), plan_invoice("a", 2), silent};
    for (size_t i = 0; i < COUNT_OF(repeats); i++) {
        OK(decide(repeats[i]));
        assert_true(receipt.repeated && receipt.first == first.first && receipt.last == first.last);
        assert_int_equal(repeats[i]->attempts, 0);
    }
    assert_log("Invoice1 x | Invoice2 x");
}

CLAIM(decision_that_stores_nothing_leaves_its_key_unused)
{
    FAILS(TALLY_DECLINED, decide(plan_invoice("a", 0)));
    OK(decide(plan_invoice("a", 1)));
    assert_false(receipt.repeated);
    FAILS(TALLY_INVALID, decide(plan_invoice("", 9)));
    assert_int_equal(call.attempts, 0);
}

static tally_status lose_the_key(void *context, tally_proposal *proposal)
{
    OK(APPEND(KEY("a"), command("First z | Second z", NULL)));
    *(tally_receipt *)context = receipt;
    return tally_proposal_add(proposal, event("Other x"));
}

CLAIM(decision_whose_key_is_taken_while_it_thinks_gets_that_receipt)
{
    tally_receipt first;
    struct plan *plan = plan_invoice("a", 9);
    plan->decision.decide = lose_the_key;
    plan->decision.context = &first;
    plan->decision.max_attempts = 1;
    OK(decide(plan));
    assert_true(receipt.repeated && receipt.first == first.first && receipt.last == first.last);
    assert_log("First z | Second z");
}

static tally_status ask_for_the_last_invoice(struct racer *racer)
{
    return tally_decide(racer->store, &plan_invoice("a", 1)->decision, &racer->receipt,
                        &racer->call);
}

CLAIM(decisions_in_a_race_with_one_key_all_get_one_receipt)
{
    size_t count = scaled(8, 4);
    struct racer *racers = race(count, ask_for_the_last_invoice, NULL);
    assert_all_ok(racers, count);
    size_t firsts = 0;
    for (size_t i = 0; i < count; i++) {
        firsts += !racers[i].receipt.repeated;
        assert_int_equal(racers[i].receipt.last, racers[0].receipt.last);
    }
    assert_int_equal(firsts, 1);
    assert_log("Invoice1 x");
}
