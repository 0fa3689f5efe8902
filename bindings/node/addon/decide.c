/* Decisions and folds: the library drives, and lib/decide.js keeps the states.
 *
 * A question for each event would cost more than the read. So resets and folds are queued, and go
 * ahead of the next step that needs an answer. A question is those steps, in order:
 *
 *     RESET   projection
 *     FOLD    projection, stored
 *     PAGE                          -> nothing
 *     RESUME  projection            -> whether it could
 *     DECODE  projection, the bytes -> whether it could
 *     ENCODE  projection            -> whether it could, and if so the bytes
 *     DECIDE                        -> list of events */
#include "operations.h"

enum step { RESET = 0, FOLD = 1, PAGE = 2, RESUME = 3, DECODE = 4, ENCODE = 5, DECIDE = 6 };

/* Stands for a state that JavaScript has. */
struct state {
    struct job *job;
    size_t index;
};

struct projections {
    tally_projection *each;
    tally_projection_options *options;
    size_t count;
};

static struct buffer *queue_step(const struct state *state, enum step step)
{
    buffer_put_varint(&state->job->output, step);
    buffer_put_varint(&state->job->output, state->index);
    return &state->job->output;
}

static tally_status ask(struct job *job, enum step step)
{
    buffer_put_varint(&job->output, step);
    return job_ask(job);
}

static tally_status ask_whether(struct job *job)
{
    tally_status status = job_ask(job);
    return status == TALLY_OK && !wire_flag(&job->request) ? TALLY_DECLINED : status;
}

static void reset(void *state)
{
    queue_step(state, RESET);
}

static tally_status fold(void *context, const tally_event *event)
{
    const struct state *state = context;
    wire_put_stored(queue_step(state, FOLD), event);
    return wire_page_is_full(&state->job->output) ? ask(state->job, PAGE) : TALLY_OK;
}

static tally_status resume(void *context)
{
    const struct state *state = context;
    queue_step(state, RESUME);
    return ask_whether(state->job);
}

static tally_status decode(void *context, const void *bytes, size_t size)
{
    const struct state *state = context;
    buffer_put(queue_step(state, DECODE), bytes, size);
    return ask_whether(state->job);
}

static tally_status encode(void *context, const void **bytes, size_t *size)
{
    const struct state *state = context;
    queue_step(state, ENCODE);
    tally_status status = ask_whether(state->job);
    if (status == TALLY_OK) {
        struct decoder *answer = &state->job->request.decoder;
        *size = answer->left;
        *bytes = decode_bytes(answer, *size).bytes;
    }
    return status;
}

static tally_status propose(void *context, tally_proposal *proposal)
{
    struct job *job = context;
    tally_status status = ask(job, DECIDE);
    return status == TALLY_OK ? wire_propose(job->request.decoder, proposal) : status;
}

/* list of queries, list of (latest_only, optional snapshot) */
static struct projections take_projections(struct job *job)
{
    struct request *request = &job->request;
    struct projections taken;
    taken.each = wire_list(request, sizeof *taken.each, &taken.count);
    for (size_t i = 0; i < taken.count; i++) {
        void *state = arena_copy(&request->arena, &(struct state){job, i}, sizeof(struct state));
        if (state == NULL) {
            decoder_fail(&request->decoder);
        }
        taken.each[i] = (tally_projection){
            .query = wire_query(request), .state = state, .reset = reset, .fold = fold};
    }
    taken.options = wire_list(request, sizeof *taken.options, &taken.count);
    for (size_t i = 0; i < taken.count; i++) {
        tally_projection_options *options = &taken.options[i];
        *options = TALLY_PROJECTION_OPTIONS(.encode = encode, .decode = decode, .resume = resume);
        options->latest_only = wire_flag(request);
        options->snapshot = wire_optional_string(request);
    }
    return taken;
}

/* projections, max_attempts, latest_only, optional key -> receipt */
static tally_status decide(struct job *job)
{
    struct projections projections = take_projections(job);
    tally_decision decision =
        TALLY_DECISION(.projections = projections.each, .projection_count = projections.count,
                       .projection_options = projections.options, .decide = propose,
                       .context = job);
    decision.max_attempts = wire_number(&job->request);
    decision.latest_only = wire_flag(&job->request);
    decision.key = wire_optional_string(&job->request);
    tally_receipt receipt = {0};
    tally_status status = job_check_request(job);
    if (status == TALLY_OK) {
        status = tally_decide(job->target->object, &decision, &receipt, &job->call);
    }
    buffer_clear(&job->output);
    wire_put_receipt(&job->output, &receipt);
    return status;
}

/* projections -> head */
static tally_status fold_all(struct job *job)
{
    struct projections projections = take_projections(job);
    uint64_t head = 0;
    tally_status status = job_check_request(job);
    if (status == TALLY_OK) {
        status = tally_fold(job->target->object, projections.each, projections.options,
                            projections.count, &head, &job->call);
    }
    if (status == TALLY_OK) {
        status = ask(job, PAGE);
    }
    buffer_clear(&job->output);
    buffer_put_varint(&job->output, head);
    return status;
}

const struct operation decision_operations[] = {
    {"decide", decide}, {"fold", fold_all}, {NULL, NULL}};
