#include "decisions/work.h"

#include <stdio.h>

#include "core/store.h"
#include "support/data.h"
#include "support/measure.h"

#define LONG_EVENTS 50000
#define SAMPLES 48 /* four times the distance between stored snapshots */

/* The entities from 1 to SAMPLES are the short ones. */
enum { LONG_ENTITY = 0, CROWDED_ENTITY = SAMPLES + 1, CONTESTED_ENTITY };

static int64_t now_us(const tally_store *store)
{
    return store->host->now_us(store->host);
}

static void sleep_for(const tally_store *store, int64_t duration_us)
{
    store->host->wait(store->host, &(struct parker){0}, now_us(store) + duration_us);
}

static void append_events(struct job *job, tally_store *store, uint64_t entity, size_t count)
{
    static tally_event events[1000];
    char tag[TAG_BYTES];
    struct bench_event data = data_event(entity, 0, tag);
    for (size_t i = 0; i < count; i++) {
        events[i] = (tally_event){data.type, data.tags, 2, data_payload(i), PAYLOAD_BYTES};
    }
    require_ok(tally_append(store, &(tally_command){events, count}, 1, NULL, NULL, &job->call),
               &job->call);
}

static void fill(struct job *job, tally_store *store)
{
    for (size_t done = 0; done < LONG_EVENTS; done += 1000) {
        append_events(job, store, LONG_ENTITY, 1000);
    }
    for (size_t i = 0; i < (size_t)SAMPLES * ENTITY_EVENTS; i++) {
        append_events(job, store, 1 + i % SAMPLES, 1);
    }
}

static void reset(void *events)
{
    *(uint64_t *)events = 0;
}

static tally_status count_event(void *events, const tally_event *event)
{
    ++*(uint64_t *)events;
    return TALLY_OK;
}

static tally_status encode(void *events, const void **bytes, size_t *size)
{
    *bytes = events;
    *size = sizeof(uint64_t);
    return TALLY_OK;
}

static tally_status decode(void *events, const void *bytes, size_t size)
{
    *(uint64_t *)events = load_u64(bytes);
    return TALLY_OK;
}

struct thought {
    const tally_store *store;
    int64_t think_us;
    tally_event event;
};

static tally_status propose(void *context, tally_proposal *proposal)
{
    const struct thought *thought = context;
    if (thought->think_us > 0) {
        sleep_for(thought->store, thought->think_us);
    }
    return tally_proposal_add(proposal, &thought->event);
}

static void decide(struct job *job, tally_store *store)
{
    char tag[TAG_BYTES];
    struct bench_event data = data_event(job->entity, 0, tag);
    struct thought thought = {
        store, job->think_us, {data.type, data.tags, 2, data.payload, PAYLOAD_BYTES}};
    tally_query_item item = {.tags = data.tags, .tag_count = 1};
    tally_projection projection = {{&item, 1}, &job->events, reset, count_event};
    tally_projection_options options =
        TALLY_PROJECTION_OPTIONS(.snapshot = "count-v1", .encode = encode, .decode = decode);
    tally_decision decision =
        TALLY_DECISION(.projections = &projection, .projection_count = 1,
                       .projection_options = &options, .decide = propose, .context = &thought);
    int64_t began_us = now_us(store);
    require_ok(tally_decide(store, &decision, NULL, &job->call), &job->call);
    job->elapsed_us = now_us(store) - began_us;
}

static void await_the_others(struct job *job, const tally_store *store)
{
    for (job->board->ready++; job->board->ready < job->board->count;) {
        sleep_for(store, MILLISECOND_US);
    }
}

static void decide_with_the_crowd(struct job *job, tally_store *store)
{
    await_the_others(job, store);
    decide(job, store);
}

static void decide_without_a_pause(struct job *job, tally_store *store)
{
    await_the_others(job, store);
    while (!job->board->stopping) {
        decide(job, store);
    }
}

static void decide_slowly(struct job *job, tally_store *store)
{
    await_the_others(job, store);
    sleep_for(store, 100 * MILLISECOND_US);
    job->think_us = 50 * MILLISECOND_US;
    decide(job, store);
    job->board->stopping = true;
}

struct totals {
    uint64_t decisions;
    uint64_t attempts;
    uint64_t requests;
    double most_read_units;
    int64_t elapsed_us;
    struct latencies latencies;
};

static void add_job(struct totals *totals, const struct job *job)
{
    totals->decisions++;
    totals->attempts += job->call.attempts;
    totals->requests += job->call.cost.requests;
    totals->most_read_units = GREATER(totals->most_read_units, job->call.cost.read_units);
    totals->elapsed_us += job->elapsed_us;
    latencies_add(&totals->latencies, job->elapsed_us * 1000);
}

static void print_totals(const char *name, const struct totals *totals)
{
    double mean_us = (double)totals->elapsed_us / (double)totals->decisions;
    printf("{\"name\":\"%s\",\"rate\":%.1f,\"mean_us\":%.1f,\"p50_us\":%.1f,\"p99_us\":%.1f,"
           "\"most_read_units\":%.1f,\"attempts\":%zu,\"requests\":%zu}\n",
           name, 1e6 / mean_us, mean_us, latencies_percentile_us(&totals->latencies, 50),
           latencies_percentile_us(&totals->latencies, 99), totals->most_read_units,
           (size_t)totals->attempts, (size_t)totals->requests);
    fflush(stdout);
}

static struct job *post(struct board *board, size_t count,
                        void (*run)(struct job *job, tally_store *store), uint64_t entity)
{
    *board = (struct board){.count = count};
    for (size_t i = 0; i < count; i++) {
        board->jobs[i] = (struct job){run, board, entity, .call = TALLY_CALL()};
    }
    return board->jobs;
}

static void measure_histories(struct board *board, run_jobs_fn *run_jobs)
{
    struct totals first = {0};
    struct totals long_ones = {0};
    struct totals short_ones = {0};
    for (uint64_t i = 0; i <= SAMPLES; i++) {
        const struct job *job = post(board, 1, decide, LONG_ENTITY);
        run_jobs(board, false);
        REQUIRE(job->events == LONG_EVENTS + i);
        add_job(i == 0 ? &first : &long_ones, job);
        if (i > 0) {
            post(board, 1, decide, i);
            run_jobs(board, false);
            REQUIRE(job->events == ENTITY_EVENTS);
            add_job(&short_ones, job);
        }
    }
    print_totals("first", &first);
    print_totals("long", &long_ones);
    print_totals("short", &short_ones);
}

static void measure_contention(struct board *board, run_jobs_fn *run_jobs)
{
    struct totals crowd = {0};
    uint64_t counts_seen = 0;
    struct job *jobs = post(board, MOST_JOBS, decide_with_the_crowd, CROWDED_ENTITY);
    run_jobs(board, false);
    for (size_t i = 0; i < MOST_JOBS; i++) {
        add_job(&crowd, &jobs[i]);
        counts_seen |= UINT64_C(1) << jobs[i].events;
    }
    REQUIRE(counts_seen == (UINT64_C(1) << MOST_JOBS) - 1);
    print_totals("crowd", &crowd);

    struct totals slow = {0};
    post(board, 3, decide_without_a_pause, CONTESTED_ENTITY)->run = decide_slowly;
    run_jobs(board, false);
    add_job(&slow, &jobs[0]);
    print_totals("slow", &slow);
}

void measure_decisions(struct board *board, run_jobs_fn *run_jobs)
{
    data_init();
    post(board, 1, fill, 0);
    run_jobs(board, true);
    measure_histories(board, run_jobs);
    measure_contention(board, run_jobs);
}
