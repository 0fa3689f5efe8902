/* Transfers: the library drives, and its callbacks become questions to JavaScript. */
#include "operations.h"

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
    {"export", export_store},
    {"import", import_store},
    {NULL, NULL},
};
