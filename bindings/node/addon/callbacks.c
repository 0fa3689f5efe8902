/* Transfers: the library drives, and its callbacks become questions to JavaScript. */
#include "operations.h"

/* A question is the bytes to write. */
static tally_status ask_write(void *context, const void *bytes, size_t size)
{
    struct job *job = context;
    buffer_put(&job->output, bytes, size);
    return job_ask(job);
}

static tally_status put_totals(struct job *job, tally_status status, const tally_totals *totals)
{
    buffer_put_varint(&job->output, totals->events);
    buffer_put_varint(&job->output, totals->counters);
    buffer_put_varint(&job->output, totals->checkpoints);
    buffer_put_varint(&job->output, totals->head);
    return status;
}

/* has_after, after, before -> the four fields of tally_totals */
static tally_status export_store(struct job *job)
{
    tally_export_options options = TALLY_EXPORT_OPTIONS();
    options.has_after = wire_flag(&job->request);
    options.after = wire_number(&job->request);
    options.before = wire_number(&job->request);
    tally_totals totals = {0};
    tally_status status = job_check_request(job);
    if (status == TALLY_OK) {
        status =
            tally_export_part(job->target->object, &options, ask_write, job, &totals, &job->call);
    }
    return put_totals(job, status, &totals);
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

/* whether the input is a list of events -> the four fields of tally_totals */
static tally_status import_store(struct job *job)
{
    bool is_history = wire_flag(&job->request);
    tally_totals totals = {0};
    tally_status status = job_check_request(job);
    if (status == TALLY_OK) {
        status = (is_history ? tally_import_events : tally_import)(job->target->object, ask_read,
                                                                   job, &totals, &job->call);
    }
    return put_totals(job, status, &totals);
}

const struct operation callback_operations[] = {
    {"export", export_store},
    {"import", import_store},
    {NULL, NULL},
};
