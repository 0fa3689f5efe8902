/* Stores, counters, checkpoints and maintenance. */
#include "operations.h"

static void close_store(void *store, tally_call *call)
{
    tally_close(store);
}

/* URL, timeout, initialize, must_exist, accept_loss -> a handle */
static tally_status open_store(struct job *job)
{
    const char *url = wire_string(&job->request);
    tally_open_options options = TALLY_OPEN_OPTIONS();
    options.timeout_ms = wire_number(&job->request);
    options.initialize = wire_flag(&job->request);
    options.must_exist = wire_flag(&job->request);
    options.accept_loss = wire_flag(&job->request);
    tally_store *store;
    tally_status status = tally_open(url, &options, &store, &job->call);
    return status == TALLY_OK ? job_keep(job, store, close_store) : status;
}

/* Closes a handle of any kind. */
static tally_status close_handle(struct job *job)
{
    job_close_target(job);
    return TALLY_OK;
}

/* name, increment -> value */
static tally_status counter_next(struct job *job)
{
    const char *name = wire_string(&job->request);
    int64_t delta;
    tally_counter_options options = wire_increment(&job->request, &delta);
    int64_t value = 0;
    tally_status status =
        tally_counter_add(job->target->object, name, delta, &options, &value, &job->call);
    buffer_put_u64(&job->output, (uint64_t)value);
    return status;
}

/* name -> value */
static tally_status counter_current(struct job *job)
{
    int64_t value = 0;
    tally_status status =
        tally_counter_current(job->target->object, wire_string(&job->request), &value, &job->call);
    buffer_put_u64(&job->output, (uint64_t)value);
    return status;
}

/* name, value */
static tally_status counter_reset(struct job *job)
{
    const char *name = wire_string(&job->request);
    int64_t value = (int64_t)decode_u64(&job->request.decoder);
    return tally_counter_reset(job->target->object, name, value, &job->call);
}

/* name */
static tally_status counter_delete(struct job *job)
{
    return tally_counter_delete(job->target->object, wire_string(&job->request), &job->call);
}

/* name */
static tally_status checkpoint_delete(struct job *job)
{
    return tally_checkpoint_delete(job->target->object, wire_string(&job->request), &job->call);
}

static tally_status put_entry(void *context, const char *name, int64_t value)
{
    struct buffer *output = context;
    buffer_put_string(output, name);
    buffer_put_u64(output, (uint64_t)value);
    return output->failed ? TALLY_NO_MEMORY : TALLY_OK;
}

/* prefix -> (name, value) to the end */
static tally_status counter_list(struct job *job)
{
    return tally_counter_list_prefix(job->target->object, wire_string(&job->request), put_entry,
                                     &job->output, &job->call);
}

/* name -> position */
static tally_status checkpoint_get(struct job *job)
{
    uint64_t position = 0;
    tally_status status = tally_checkpoint_get(job->target->object, wire_string(&job->request),
                                               &position, &job->call);
    buffer_put_varint(&job->output, position);
    return status;
}

/* name, position -> position */
static tally_status checkpoint_advance(struct job *job)
{
    const char *name = wire_string(&job->request);
    uint64_t current = 0;
    tally_status status = tally_checkpoint_advance(
        job->target->object, name, wire_number(&job->request), &current, &job->call);
    buffer_put_varint(&job->output, current);
    return status;
}

/* name, position */
static tally_status checkpoint_reset(struct job *job)
{
    const char *name = wire_string(&job->request);
    return tally_checkpoint_reset(job->target->object, name, wire_number(&job->request),
                                  &job->call);
}

static void put_problem(void *context, const char *description)
{
    buffer_put_string(context, description);
}

/* rebuild_index -> events, head; or, if the store is damaged, each problem to the end */
static tally_status check(struct job *job)
{
    tally_check_options options =
        TALLY_CHECK_OPTIONS(.problem = put_problem, .context = &job->output,
                            .rebuild_index = wire_flag(&job->request));
    tally_check_report report = {0};
    tally_status status = tally_check(job->target->object, &options, &report, &job->call);
    if (status == TALLY_OK) {
        buffer_put_varint(&job->output, report.events);
        buffer_put_varint(&job->output, report.head);
    }
    return status;
}

/* -> the four fields of tally_recovery */
static tally_status recover(struct job *job)
{
    tally_recovery recovery = {0};
    tally_status status = tally_recover(job->target->object, &recovery, &job->call);
    buffer_put_varint(&job->output, recovery.appends_settled);
    buffer_put_varint(&job->output, recovery.transactions_cleaned);
    buffer_put_varint(&job->output, recovery.items_removed);
    buffer_put_varint(&job->output, recovery.locks_released);
    return status;
}

/* -> how many */
static tally_status clear_snapshots(struct job *job)
{
    uint64_t removed = 0;
    tally_status status = tally_snapshot_clear(job->target->object, &removed, &job->call);
    buffer_put_varint(&job->output, removed);
    return status;
}

/* query, list of fields, list of tags, yes -> matched, erased */
static tally_status erase(struct job *job)
{
    tally_erasure erasure = TALLY_ERASURE(.query = wire_query(&job->request));
    erasure.fields = wire_strings(&job->request, &erasure.field_count);
    erasure.untag = wire_strings(&job->request, &erasure.untag_count);
    erasure.yes = wire_flag(&job->request);
    tally_erasure_report report = {0};
    tally_status status = job_check_request(job);
    if (status == TALLY_OK) {
        status = tally_erase(job->target->object, &erasure, &report, &job->call);
    }
    buffer_put_varint(&job->output, report.matched);
    buffer_put_varint(&job->output, report.erased);
    return status;
}

const struct operation store_operations[] = {
    {"open", open_store},
    {"close", close_handle},
    {"counterNext", counter_next},
    {"counterCurrent", counter_current},
    {"counterReset", counter_reset},
    {"counterDelete", counter_delete},
    {"counterList", counter_list},
    {"checkpointGet", checkpoint_get},
    {"checkpointAdvance", checkpoint_advance},
    {"checkpointReset", checkpoint_reset},
    {"checkpointDelete", checkpoint_delete},
    {"check", check},
    {"recover", recover},
    {"clearSnapshots", clear_snapshots},
    {"erase", erase},
    {NULL, NULL},
};
