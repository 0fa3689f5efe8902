/* Decisions, runners and transfers: the library drives, and its callbacks become questions to
 * JavaScript. */
#include "operations.h"

/* ---- Decisions ----
 *
 * Folds travel in pages, since a question for each would cost more than the read. A question is
 * (the projection counted from 1, stored) for each fold, 0, and whether it is time to decide. If
 * so, the answer is a list of events, and JavaScript starts its states afresh. */

struct fold {
    struct job *job;
    size_t number;
};

static tally_status send_folds(struct job *job, bool time_to_decide)
{
    buffer_put_varint(&job->output, 0);
    buffer_put_varint(&job->output, time_to_decide);
    return job_ask(job);
}

static void reset_nothing(void *state)
{
}

static tally_status gather_fold(void *state, const tally_event *event)
{
    const struct fold *fold = state;
    struct buffer *page = &fold->job->output;
    buffer_put_varint(page, fold->number);
    wire_put_stored(page, event);
    return wire_page_is_full(page) ? send_folds(fold->job, false) : TALLY_OK;
}

static tally_status propose(void *context, tally_proposal *proposal)
{
    struct job *job = context;
    tally_status status = send_folds(job, true);
    if (status != TALLY_OK) {
        return status;
    }
    struct request answer = {.decoder = job->request.decoder};
    size_t count;
    const tally_event *events = wire_events(&answer, &count);
    status = answer.decoder.failed ? TALLY_NO_MEMORY : TALLY_OK;
    for (size_t i = 0; i < count && status == TALLY_OK; i++) {
        status = tally_proposal_add(proposal, &events[i]);
    }
    arena_free(&answer.arena);
    return status;
}

static const tally_projection *take_projections(struct job *job, size_t *count)
{
    tally_projection *projections = wire_list(&job->request, sizeof *projections, count);
    for (size_t i = 0; i < *count; i++) {
        struct fold fold = {job, i + 1};
        void *state = arena_copy(&job->request.arena, &fold, sizeof fold);
        if (state == NULL) {
            decoder_fail(&job->request.decoder);
        }
        projections[i] = (tally_projection){.query = wire_query(&job->request),
                                            .state = state,
                                            .reset = reset_nothing,
                                            .fold = gather_fold};
    }
    return projections;
}

/* list of queries, max_attempts, latest_only -> receipt */
static tally_status decide(struct job *job)
{
    tally_decision decision = TALLY_DECISION(.decide = propose, .context = job);
    decision.projections = take_projections(job, &decision.projection_count);
    decision.max_attempts = wire_number(&job->request);
    decision.latest_only = wire_flag(&job->request);
    tally_receipt receipt = {0};
    tally_status status = job_check_request(job);
    if (status == TALLY_OK) {
        status = tally_decide(job->target->object, &decision, &receipt, &job->call);
    }
    buffer_clear(&job->output);
    wire_put_receipt(&job->output, &receipt);
    return status;
}

/* ---- Runners. A question is the callback's name, and for "handle" a stored event. ---- */

static tally_status ask_handle(void *context, const tally_event *event)
{
    struct job *job = context;
    buffer_put_string(&job->output, "handle");
    wire_put_stored(&job->output, event);
    return job_ask(job);
}

static tally_status ask_flush(void *context)
{
    struct job *job = context;
    buffer_put_string(&job->output, "flush");
    return job_ask(job);
}

static tally_status ask_caught_up(void *context)
{
    struct job *job = context;
    buffer_put_string(&job->output, "onCaughtUp");
    return job_ask(job);
}

/* checkpoint, query, whether there is a flush, whether there is an onCaughtUp, until_caught_up */
static tally_status run(struct job *job)
{
    tally_runner runner = TALLY_RUNNER(.handle = ask_handle, .context = job);
    runner.checkpoint = wire_string(&job->request);
    runner.query = wire_query(&job->request);
    runner.flush = wire_flag(&job->request) ? ask_flush : NULL;
    runner.caught_up = wire_flag(&job->request) ? ask_caught_up : NULL;
    runner.until_caught_up = wire_flag(&job->request);
    tally_status status = job_check_request(job);
    return status == TALLY_OK ? tally_run(job->target->object, &runner, &job->call) : status;
}

/* ---- Export and import ---- */

/* A question is the bytes to write. */
static tally_status ask_write(void *context, const void *bytes, size_t size)
{
    struct job *job = context;
    buffer_put(&job->output, bytes, size);
    return job_ask(job);
}

static tally_status export_store(struct job *job)
{
    return tally_export(job->target->object, ask_write, job, NULL, &job->call);
}

/* A question is empty, and asked when the last answer is used up. An empty answer is the end. */
static tally_status ask_read(void *context, void *bytes, size_t capacity, size_t *size)
{
    struct job *job = context;
    struct decoder *answer = &job->request.decoder;
    tally_status status = answer->left > 0 ? TALLY_OK : job_ask(job);
    *size = LESSER(answer->left, capacity);
    if (*size > 0) {
        memcpy(bytes, decode_bytes(answer, *size).bytes, *size);
    }
    return status;
}

/* -> the four fields of tally_totals */
static tally_status import_store(struct job *job)
{
    tally_totals totals;
    tally_status status = tally_import(job->target->object, ask_read, job, &totals, &job->call);
    buffer_put_varint(&job->output, totals.events);
    buffer_put_varint(&job->output, totals.counters);
    buffer_put_varint(&job->output, totals.checkpoints);
    buffer_put_varint(&job->output, totals.head);
    return status;
}

const struct operation callback_operations[] = {
    {"decide", decide},       {"run", run}, {"export", export_store},
    {"import", import_store}, {NULL, NULL},
};
