/* Runners, and what acts on their leases.
 *
 * A question is the callback's name, the run's token, after and attempt, and a list of stored
 * events. An answer is an optional error text. Without one, a list of events follows for "react",
 * and a position for "resume". */
#include <stdio.h>

#include "operations.h"

struct running {
    struct job *job;
    tally_run_state state;
};

static tally_status ask(struct running *running, const char *name, const tally_event *const *events,
                        size_t count)
{
    struct job *job = running->job;
    tally_run_state *state = &running->state;
    buffer_put_string(&job->output, name);
    const uint64_t numbers[] = {state->token, state->after, state->attempt, count};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        buffer_put_varint(&job->output, numbers[i]);
    }
    for (size_t i = 0; i < count; i++) {
        wire_put_stored(&job->output, events[i]);
    }
    tally_status status = job_ask(job);
    const char *error = status == TALLY_OK ? wire_optional_string(&job->request) : NULL;
    if (error == NULL) {
        return status;
    }
    snprintf(state->error, sizeof state->error, "%s", error);
    return TALLY_IO;
}

static tally_status ask_handle(void *running, const tally_event *event)
{
    return ask(running, "handle", &event, 1);
}

static tally_status ask_handle_batch(void *running, const tally_event *const *events, size_t count)
{
    return ask(running, "handleBatch", events, count);
}

static tally_status ask_react(void *context, const tally_event *event, tally_proposal *proposal)
{
    struct running *running = context;
    tally_status status = ask(running, "react", &event, 1);
    return status == TALLY_OK ? wire_propose(running->job->request.decoder, proposal) : status;
}

static tally_status ask_resume(void *context, uint64_t *position)
{
    struct running *running = context;
    tally_status status = ask(running, "resume", NULL, 0);
    *position = status == TALLY_OK ? wire_number(&running->job->request) : 0;
    return status;
}

static tally_status ask_flush(void *running)
{
    return ask(running, "flush", NULL, 0);
}

static tally_status ask_caught_up(void *running)
{
    return ask(running, "onCaughtUp", NULL, 0);
}

/* checkpoint, query, a flag for each callback, and the options in the order below
 * -> gave_up, position, handled, caught_up; also after a failure */
static tally_status run(struct job *job)
{
    struct request *request = &job->request;
    struct running running = {.job = job, .state = TALLY_RUN_STATE()};
    tally_runner runner = TALLY_RUNNER(.context = &running, .state = &running.state);
    runner.checkpoint = wire_string(request);
    runner.query = wire_query(request);
    runner.handle = wire_flag(request) ? ask_handle : NULL;
    runner.handle_batch = wire_flag(request) ? ask_handle_batch : NULL;
    runner.react = wire_flag(request) ? ask_react : NULL;
    runner.resume = wire_flag(request) ? ask_resume : NULL;
    runner.flush = wire_flag(request) ? ask_flush : NULL;
    runner.caught_up = wire_flag(request) ? ask_caught_up : NULL;
    runner.until_caught_up = wire_flag(request);
    runner.batch_size = wire_number(request);
    runner.time_left_ms = wire_number(request);
    runner.max_attempts = wire_number(request);
    runner.lease_ms = wire_number(request);
    runner.owner = wire_optional_string(request);
    tally_status status = job_check_request(job);
    if (status == TALLY_OK) {
        status = tally_run(job->target->object, &runner, &job->call);
    }
    buffer_clear(&job->output);
    buffer_put_varint(&job->output, running.state.gave_up);
    buffer_put_varint(&job->output, running.state.position);
    buffer_put_varint(&job->output, running.state.handled);
    buffer_put_varint(&job->output, running.state.caught_up);
    return status;
}

/* name -> position */
static tally_status checkpoint_skip(struct job *job)
{
    uint64_t position = 0;
    tally_status status = tally_checkpoint_skip(job->target->object, wire_string(&job->request),
                                                &position, &job->call);
    buffer_put_varint(&job->output, position);
    return status;
}

static void put_optional_string(struct buffer *output, const char *text)
{
    buffer_put_varint(output, text != NULL);
    if (text != NULL) {
        buffer_put_string(output, text);
    }
}

static tally_status put_checkpoint(void *context, const tally_checkpoint *checkpoint)
{
    struct buffer *output = context;
    buffer_put_string(output, checkpoint->name);
    buffer_put_varint(output, checkpoint->position);
    put_optional_string(output, checkpoint->owner);
    put_optional_string(output, checkpoint->error);
    buffer_put_varint(output, checkpoint->error_position);
    return output->failed ? TALLY_NO_MEMORY : TALLY_OK;
}

/* -> (name, position, optional owner, optional error, its position) to the end */
static tally_status checkpoint_list(struct job *job)
{
    return tally_checkpoint_survey(job->target->object, NULL, put_checkpoint, &job->output,
                                   &job->call);
}

const struct operation runner_operations[] = {
    {"run", run},
    {"checkpointSkip", checkpoint_skip},
    {"checkpointList", checkpoint_list},
    {NULL, NULL},
};
