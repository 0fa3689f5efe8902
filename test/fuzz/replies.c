/* DynamoDB's replies. The engine does some of all that it can against the simulator's model, and
 * the input edits replies on their way back. Any call may then fail, but each comes to an end. With
 * no edits, none fails. */
#include "fuzz.h"
#include "sim/world/fiber.h"
#include "sim/world/process.h"

/* A false head can send a read through more buckets than there is time for. */
#define MOST_REQUESTS 1000

/* The input is a series of: how many replies to let pass, what to do to the next, and how. */
static struct tamperer {
    struct http http;
    struct http *network;
    struct decoder script;
    unsigned to_pass;
    unsigned requests;
    unsigned allowed; /* statuses */
} tamperer;

/* Puts the next of the script in place of one string value, such as a number's digits. */
static void replace_value(struct buffer *body, struct decoder *script)
{
    const char *text = buffer_text(body);
    const char *start = NULL;
    const char *next = text;
    for (int left = decode_byte(script); left >= 0 && (next = strstr(next, "\":\"")); left--) {
        start = next += 3;
    }
    size_t size = decode_byte(script) % 32;
    struct slice value = decode_bytes(script, LESSER(size, script->left));
    if (start != NULL) {
        struct buffer edited = {0};
        buffer_put(&edited, text, (size_t)(start - text));
        buffer_put(&edited, value.bytes, value.size);
        buffer_put_text(&edited, start + strcspn(start, "\""));
        buffer_free(body);
        *body = edited;
    }
}

static void tamper(struct http_reply *reply, struct decoder *script)
{
    switch (decode_byte(script) % 4) {
    case 0:
        fuzz_edit(&reply->body, script);
        break;
    case 1:
        replace_value(&reply->body, script);
        break;
    case 2:
        reply->status = 200 + 2 * decode_byte(script);
        break;
    default: {
        size_t size = decode_byte(script);
        struct slice body = decode_bytes(script, LESSER(size, script->left));
        buffer_clear(&reply->body);
        buffer_put(&reply->body, body.bytes, body.size);
    }
    }
    reply->has_crc32 = false;
    tamperer.allowed = ~ALLOW(TALLY_NO_MEMORY);
}

static tally_status run_and_tamper(struct http *http, struct http_exchange *exchanges, size_t count,
                                   struct call *call)
{
    if (tamperer.requests > MOST_REQUESTS) {
        return call_fail(call, TALLY_CANCELLED, "too many requests");
    }
    tally_status status = tamperer.network->run(tamperer.network, exchanges, count, call);
    for (size_t i = 0; i < count; i++, tamperer.requests++, tamperer.to_pass--) {
        while (tamperer.to_pass == 0 && tamperer.script.left > 0) {
            tamper(&exchanges[i].reply, &tamperer.script);
            tamperer.to_pass = decode_byte(&tamperer.script);
        }
    }
    return status;
}

static const char *const tags[] = {"x", "y"};
static const tally_event events[] = {{"A", tags, 2, "1", 1}, {"B", tags + 1, 1}};
static const tally_query by_tag = {&(const tally_query_item){.tags = tags, .tag_count = 1}, 1};

static bool done(tally_status status, const tally_call *call)
{
    return fuzz_succeeded(status, tamperer.allowed, call->message);
}

/* Flushing makes it a large transaction, with a record and locks. */
static tally_txn *begin_large(tally_store *store, uint64_t after, tally_call *call)
{
    tally_txn *txn = NULL;
    tally_command command = {events, 2, &(tally_condition){by_tag, after}};
    if (done(tally_txn_begin(store, NULL, &txn, call), call) &&
        done(tally_txn_stage(txn, &command, 1, call), call)) {
        done(tally_txn_flush(txn, call), call);
    }
    return txn;
}

static void write_some(tally_store *store, tally_call *call)
{
    tally_receipt receipt = {0};
    tally_command command = {events, 2, &(tally_condition){by_tag}};
    for (int i = 0; i < 2; i++) {
        done(tally_append(store, &command, 1, &TALLY_APPEND_OPTIONS(.key = "k"), &receipt, call),
             call);
    }
    tally_txn *txn = begin_large(store, receipt.last, call);
    done(tally_txn_commit(txn, NULL, call), call);
    tally_txn_close(txn, NULL);

    int64_t value = 0;
    done(tally_counter_next(store, "n", 1, &value, call), call);
    done(tally_counter_next(store, "n", 1, &value, call), call);
    done(tally_checkpoint_advance(store, "c", 1, NULL, call), call);
}

static void leave_a_dead_writer(struct network *network, tally_call *call)
{
    struct process *process = process_new(network);
    tally_store *store = NULL;
    if (done(process_open_store(process, "&lease_ms=300", NULL, &store, call), call)) {
        uint64_t last = 0;
        done(tally_last_position(store, &last, call), call);
        tally_txn *txn = begin_large(store, last, call);
        process->dead = true;
        tally_txn_close(txn, &TALLY_CALL(.timeout_ms = 1));
        tally_close(store);
    }
}

static void read_some(tally_store *store, tally_call *call)
{
    struct buffer out = {0};
    done(fuzz_read(store, &by_tag, NULL, true, &out, call), call);
    done(tally_recover(store, NULL, call), call);
    done(tally_export(store, fuzz_gather, &out, NULL, call), call);
    done(tally_check(store, NULL, NULL, call), call);
    buffer_free(&out);
}

static void run_scene(void *network)
{
    struct process *process = process_new(network);
    tamperer.network = process->host.http;
    process->host.http = &tamperer.http;

    tally_store *store = NULL;
    tally_call call = TALLY_CALL(.timeout_ms = 2000);
    if (done(process_open_store(process, "&lease_ms=300", &TALLY_OPEN_OPTIONS(.initialize = true),
                                &store, &call),
             &call)) {
        write_some(store, &call);
        leave_a_dead_writer(network, &call);
        read_some(store, &call);
    }
    tally_close(store);
}

void fuzz_one(struct slice input)
{
    tamperer = (struct tamperer){{run_and_tamper}, .script = decoder_of(input)};
    tamperer.to_pass = decode_byte(&tamperer.script);

    struct world world = {.chance = 1, .longest_delay_us = SECOND_US};
    struct service service = {.world = &world, .transaction_us = MILLISECOND_US};
    struct network network = {&world, &service, MILLISECOND_US, MILLISECOND_US};
    assert(fiber_run_world(&world, run_scene, &network, 3600 * SECOND_US));
    service_free(&service);
    world_free(&world);
}
