#include "engines/dynamodb/client/bulk.h"

#include <stdlib.h>

#include "base/backoff.h"

#define WRITES_PER_BATCH 25
#define KEYS_PER_BATCH 100
#define PARALLEL_BATCHES 16

struct job {
    struct client *client;
    enum operation operation;
    const struct item *items;        /* to put, or else... */
    const struct address *addresses; /* ...to delete or get */
    bulk_take_fn *take;
    void *context;

    /* Indexes of what is still to do. Each round takes them from the end. */
    size_t *todo;
    size_t todo_count;
};

struct action bulk_put_action(const struct item *item)
{
    return (struct action){
        .operation = PUT_ITEM,
        .key = item->address,
        .attributes = {value_bytes("d", item->data),
                       value_if(item->txn != 0, value_id("x", item->txn)),
                       value_if(item->parts != 0, value_u64("p", item->parts)),
                       value_if(item->others.size != 0, value_bytes("k", item->others)),
                       value_if(item->copies.size != 0, value_bytes("c", item->copies)),
                       value_if(item->revision != 0, value_u64("e", item->revision))},
    };
}

struct action bulk_revise_action(const struct item *item, enum operation operation)
{
    struct item next = *item;
    next.revision++;
    struct action action = operation == PUT_ITEM
                               ? bulk_put_action(&next)
                               : (struct action){.operation = operation, .key = item->address};
    action.condition =
        item->revision == 0 ? "attribute_exists(PK) AND attribute_not_exists(e)" : "e = :revision";
    action.values[0] = value_u64(":revision", item->revision);
    return action;
}

tally_status bulk_parse_item(const struct node *node, struct item *item, struct call *call)
{
    *item = (struct item){.data = attribute_bytes(node, "d"),
                          .txn = address_id_parse(attribute_text(node, "x")),
                          .others = attribute_bytes(node, "k"),
                          .copies = attribute_bytes(node, "c")};
    if (!address_parse(node, &item->address) || item->data.size == 0 ||
        (node_get(node, "x") != NULL && item->txn == 0) ||
        (node_get(node, "e") != NULL && !attribute_u64(node, "e", &item->revision)) ||
        (node_get(node, "p") != NULL && !attribute_u64(node, "p", &item->parts))) {
        return call_fail(call, TALLY_DAMAGED, "the item %s / %s is malformed",
                         attribute_text(node, "PK"), attribute_text(node, "SK"));
    }
    return TALLY_OK;
}

tally_status bulk_parse_others(const struct item *fence, address_vector *others, struct call *call)
{
    if (!address_decode_all(fence->others, others)) {
        return call_fail(call, TALLY_DAMAGED, "the fence at position %" PRIu64 " is malformed",
                         fence->address.minor);
    }
    return others->failed ? call_no_memory(call) : TALLY_OK;
}

static const struct address *address_at(const struct job *job, size_t index)
{
    return job->items != NULL ? &job->items[index].address : &job->addresses[index];
}

static void build_batch(struct request *request, const struct job *job, const size_t *indexes,
                        size_t count)
{
    ddb_begin(request, job->client, job->operation);
    struct action action = {.operation = job->operation == BATCH_GET_ITEM ? GET_ITEM : DELETE_ITEM};
    for (size_t i = 0; i < count; i++) {
        if (job->items != NULL) {
            action = bulk_put_action(&job->items[indexes[i]]);
        } else {
            action.key = job->addresses[indexes[i]];
        }
        ddb_add(request, &action);
    }
}

/* A request names one table. The reply may key it by its name or by its ARN. */
static const struct node *of_table(const struct node *root, const char *member)
{
    return node_first(node_get(root, member));
}

/* Puts back on the list what the reply hands back of the batch `sent`. */
static tally_status requeue(struct job *job, const struct node *root, size_t *sent, size_t count,
                            struct call *call)
{
    bool gets = job->operation == BATCH_GET_ITEM;
    const struct node *list = gets ? node_get(of_table(root, "UnprocessedKeys"), "Keys")
                                   : of_table(root, "UnprocessedItems");
    for (const struct node *left = node_first(list); left != NULL; left = left->next) {
        const struct node *key = gets ? left : node_first(node_first(left));
        struct address address;
        size_t i = address_parse(key, &address) ? 0 : count;
        while (i < count && address_compare(address_at(job, sent[i]), &address) != 0) {
            i++;
        }
        if (i == count) {
            return call_fail(call, TALLY_IO, "DynamoDB handed back an item that it was not sent");
        }
        job->todo[job->todo_count++] = sent[i];
        sent[i] = sent[--count];
    }
    return TALLY_OK;
}

/* Sends the last `count` of the list. What is requeued overwrites only finished batches. */
static tally_status run_round(struct job *job, size_t count, size_t batch_size, struct call *call)
{
    job->todo_count -= count;
    const size_t *indexes = job->todo + job->todo_count;
    struct request requests[PARALLEL_BATCHES];
    size_t batches = 0;
    for (size_t at = 0; at < count; at += batch_size) {
        build_batch(&requests[batches++], job, indexes + at, LESSER(batch_size, count - at));
    }
    tally_status status = ddb_send(job->client, requests, batches, call);
    for (size_t i = 0; i < batches && status == TALLY_OK; i++) {
        size_t sent[KEYS_PER_BATCH];
        size_t sent_count = LESSER(batch_size, count - i * batch_size);
        memcpy(sent, indexes + i * batch_size, sent_count * sizeof *sent);
        status = requeue(job, requests[i].reply.root, sent, sent_count, call);
        const struct node *item = node_first(of_table(requests[i].reply.root, "Responses"));
        for (; item != NULL && job->take != NULL && status == TALLY_OK; item = item->next) {
            status = job->take(job->context, item, call);
        }
    }
    ddb_free(requests, batches);
    return status;
}

static tally_status run(struct job *job, size_t count, struct call *call)
{
    job->todo = calloc(count + 1, sizeof *job->todo);
    if (job->todo == NULL) {
        return call_no_memory(call);
    }
    for (; job->todo_count < count; job->todo_count++) {
        job->todo[job->todo_count] = count - 1 - job->todo_count;
    }
    size_t batch_size = job->operation == BATCH_GET_ITEM ? KEYS_PER_BATCH : WRITES_PER_BATCH;
    struct backoff backoff = backoff_start(call, 10 * MILLISECOND_US, 500 * MILLISECOND_US);
    tally_status status = TALLY_OK;
    while (job->todo_count > 0 && status == TALLY_OK) {
        size_t before = job->todo_count;
        size_t sent = LESSER(before, batch_size * PARALLEL_BATCHES);
        status = run_round(job, sent, batch_size, call);
        if (job->todo_count < before) {
            backoff.deadline_us = call_deadline_us(call);
        }
        if (status == TALLY_OK && job->todo_count > before - sent) {
            call_fail(call, TALLY_BUSY, "table %s left items unprocessed", job->client->table);
            status = backoff_pause(&backoff, call);
        }
    }
    free(job->todo);
    return status;
}

tally_status bulk_write(struct client *client, const struct item *items, size_t count,
                        struct call *call)
{
    return run(&(struct job){.client = client, .operation = BATCH_WRITE_ITEM, .items = items},
               count, call);
}

tally_status bulk_delete(struct client *client, const struct address *addresses, size_t count,
                         struct call *call)
{
    struct job job = {.client = client, .operation = BATCH_WRITE_ITEM, .addresses = addresses};
    return run(&job, count, call);
}

tally_status bulk_get(struct client *client, const struct address *addresses, size_t count,
                      bulk_take_fn *take, void *context, struct call *call)
{
    struct job job = {.client = client,
                      .operation = BATCH_GET_ITEM,
                      .addresses = addresses,
                      .take = take,
                      .context = context};
    return run(&job, count, call);
}
