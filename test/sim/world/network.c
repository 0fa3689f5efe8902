/* A sender waits on a line for each exchange, and copies of the request travel as flights. A flight
 * goes on when its line has been given up, which is how requests land late. */
#include "sim/world/network.h"

#include <inttypes.h>
#include <time.h>
#include <zlib.h>

#include "base/hash.h"
#include "sim/world/fiber.h"

#define SLOW_FACTOR 30
#define AMBUSH_ODDS 2
#define TRACED_BYTES 2000

/* One call of network_run. */
struct run {
    struct parker done;
    size_t open_lines;
};

struct line {
    struct timer failure;
    struct network *network;
    struct run *run;
    struct http_reply *reply; /* NULL once answered or given up */
    uint64_t number;
    size_t sender;
};

struct flight {
    struct timer arrival;
    struct line *line;
    bool heard; /* whether the sender can get this copy's reply */
    bool late;  /* and no batch, whose late items are common and count for nothing */
    char operation[32];
    int64_t signed_us;
    struct buffer body;
    struct answer answer;

    /* While it lies in ambush. */
    struct flight *next_lurker;
    uint64_t subject;
};

static void close_line(struct line *line, enum http_outcome outcome)
{
    if (line->reply == NULL) {
        return;
    }
    line->reply->outcome = outcome;
    line->reply = NULL;
    world_cancel_timer(line->network->world, &line->failure);
    if (--line->run->open_lines == 0) {
        fiber_unpark(&line->run->done);
    }
}

/* The outcome stays as it was set when the line was opened. */
static void fail_line(struct timer *failure)
{
    struct line *line = CONTAINER_OF(failure, struct line, failure);
    world_trace(line->network->world, "p%zu gives up on request %" PRIu64, line->sender,
                line->number);
    snprintf(line->reply->failure, sizeof line->reply->failure, "the connection failed");
    close_line(line, line->reply->outcome);
}

static int64_t travel_us(struct network *network)
{
    return world_between(network->world, network->fastest_us, network->slowest_us);
}

/* Mostly the connection breaks, soon or late. Otherwise the sender hears nothing until its timeout.
 */
static void lose_contact(struct line *line)
{
    struct world *world = line->network->world;
    if (line->reply != NULL && !world_one_in(world, 4)) {
        int64_t after_us =
            world_one_in(world, 2) ? travel_us(line->network) : world_delay_us(world);
        world_set_timer(world, &line->failure, world->now_us + after_us);
    }
}

static void end_flight(struct flight *flight)
{
    buffer_free(&flight->answer.body);
    flight->line->network->flight_count--;
}

static void deliver_reply(struct timer *arrival)
{
    struct flight *flight = CONTAINER_OF(arrival, struct flight, arrival);
    struct world *world = flight->line->network->world;
    struct http_reply *reply = flight->line->reply;
    if (reply != NULL) {
        struct buffer body = flight->answer.body;
        flight->answer.body = reply->body;
        reply->body = body;
        reply->status = flight->answer.status;
        reply->has_crc32 = true;
        reply->crc32 = (uint32_t)crc32_z(0, body.bytes, body.size);
        reply->date_us = (WORLD_EPOCH_US + flight->answer.ready_us) / SECOND_US * SECOND_US;
        if (world_strikes(world, FAULT_GARBLED_REPLY)) {
            body.bytes[world_below(world, body.size)] ^= 1;
        }
        close_line(flight->line, HTTP_ANSWERED);
    }
    end_flight(flight);
}

static void trace_exchange(const struct flight *flight)
{
    const struct buffer *reply = &flight->answer.body;
    world_trace(flight->line->network->world, "p%zu request %" PRIu64 "%s: %s %.*s\n%14s %d %.*s",
                flight->line->sender, flight->line->number,
                flight->heard && flight->line->reply != NULL ? "" : " (unheard)", flight->operation,
                (int)LESSER(flight->body.size, TRACED_BYTES), (const char *)flight->body.bytes,
                "->", flight->answer.status, (int)LESSER(reply->size, TRACED_BYTES),
                (const char *)reply->bytes);
}

/* A hash of the first key in a write, or 0. */
static uint64_t subject_of(const struct flight *flight)
{
    struct slice body = buffer_slice(&flight->body);
    bool reads = strstr(flight->operation, "Get") != NULL || flight->operation[0] == 'Q';
    const uint8_t *key = reads ? NULL : memmem(body.bytes, body.size, "\"PK\":", strlen("\"PK\":"));
    if (key == NULL) {
        return 0;
    }
    const uint8_t *end = key;
    for (int part = 0; part < 2; part++) {
        end = memchr(end + 1, '}', body.size - (size_t)(end + 1 - body.bytes));
    }
    return hash64((struct slice){key, (size_t)(end - key)}, 0);
}

/* A late write does most harm just after another write to its item, so that is when many land. */
static void spring_ambushes(struct network *network, const struct flight *arrived)
{
    uint64_t subject = network->lurkers == NULL ? 0 : subject_of(arrived);
    for (struct flight **link = &network->lurkers; *link != NULL;) {
        struct flight *lurker = *link;
        bool springs = lurker->line != arrived->line && arrived->answer.status == 200 &&
                       lurker->subject == subject && world_one_in(network->world, AMBUSH_ODDS);
        if (springs) {
            world_set_timer(network->world, &lurker->arrival,
                            network->world->now_us + travel_us(network));
        }
        if (springs || lurker == arrived) {
            *link = lurker->next_lurker;
        } else {
            link = &lurker->next_lurker;
        }
    }
}

static void delay(struct network *network, struct flight *flight)
{
    struct world *world = network->world;
    flight->late = strstr(flight->operation, "Batch") == NULL;
    flight->subject = !world_one_in(world, 3) ? subject_of(flight) : 0;
    if (flight->subject != 0) {
        flight->next_lurker = network->lurkers;
        network->lurkers = flight;
    }
    int64_t delay_us = flight->subject != 0 ? world->longest_delay_us : world_delay_us(world);
    world_set_timer(world, &flight->arrival, world->now_us + delay_us);
}

static void deliver_request(struct timer *arrival)
{
    struct flight *flight = CONTAINER_OF(arrival, struct flight, arrival);
    struct network *network = flight->line->network;
    struct world *world = network->world;
    struct slice body = buffer_slice(&flight->body);
    network->digest = hash64(body, network->digest + (uint64_t)world->now_us);
    uint64_t changes = network->service->table.changes;
    service_answer(network->service, flight->operation, body, flight->signed_us, &flight->answer);
    network->late_changes += flight->late && changes != network->service->table.changes;
    trace_exchange(flight);
    spring_ambushes(network, flight);
    buffer_free(&flight->body);

    if (!flight->heard) {
        end_flight(flight);
    } else if (world_strikes(world, FAULT_LOST_REPLY)) {
        lose_contact(flight->line);
        end_flight(flight);
    } else {
        int64_t at_us = flight->answer.ready_us + travel_us(network);
        at_us += world_strikes(world, FAULT_LATE_REPLY) ? world_delay_us(world) : 0;
        arrival->fire = deliver_reply;
        world_set_timer(world, arrival, at_us);
    }
}

static int64_t signed_us_of(const struct http_request *request)
{
    struct tm date = {0};
    const char *end = strptime(http_header(request, "X-Amz-Date"), "%Y%m%dT%H%M%SZ", &date);
    assert(end != NULL);
    return timegm(&date) * SECOND_US;
}

static struct flight *launch(struct line *line, const struct http_request *request, bool heard,
                             int64_t delay_us)
{
    struct network *network = line->network;
    struct flight *flight = world_allocate(network->world, sizeof *flight);
    *flight = (struct flight){{deliver_request}, line, heard, .signed_us = signed_us_of(request)};
    const char *target = strchr(http_header(request, "X-Amz-Target"), '.');
    memccpy(flight->operation, target + 1, '\0', sizeof flight->operation - 1);
    buffer_put(&flight->body, request->body.bytes, request->body.size);
    network->flight_count++;
    world_set_timer(network->world, &flight->arrival,
                    network->world->now_us + delay_us + travel_us(network));
    return flight;
}

static void send_request(struct line *line, const struct http_request *request)
{
    struct network *network = line->network;
    struct world *world = network->world;
    if (world_strikes(world, FAULT_NO_CONNECTION)) {
        lose_contact(line);
        return;
    }
    line->reply->outcome = HTTP_UNANSWERED;
    if (world_strikes(world, FAULT_LOST_REQUEST)) {
        lose_contact(line);
    } else if (world_strikes(world, FAULT_LATE_REQUEST)) {
        delay(network, launch(line, request, true, 0));
        lose_contact(line);
    } else if (world_strikes(world, FAULT_DOUBLED_REQUEST)) {
        struct flight *twin = launch(line, request, false, 0);
        if (!world_one_in(world, 3)) {
            delay(network, twin);
        }
        launch(line, request, true, travel_us(network));
    } else {
        bool slow = world_strikes(world, FAULT_SLOW_REQUEST);
        launch(line, request, true,
               slow ? world_between(world, 0, SLOW_FACTOR * network->slowest_us) : 0);
    }
}

tally_status network_run(struct network *network, size_t sender, struct http_exchange *exchanges,
                         size_t count, struct call *call)
{
    struct world *world = network->world;
    struct run run = {.open_lines = count};
    struct line *lines = world_allocate(world, count * sizeof *lines);
    for (size_t i = 0; i < count; i++) {
        lines[i] = (struct line){
            {fail_line}, network, &run, &exchanges[i].reply, ++network->request_count, sender};
        world_set_timer(world, &lines[i].failure, world->now_us + exchanges[i].request.timeout_us);
        send_request(&lines[i], &exchanges[i].request);
    }
    tally_status status = count == 0 ? TALLY_OK : call_wait(call, &run.done, NEVER_US);
    for (size_t i = 0; i < count; i++) {
        close_line(&lines[i], exchanges[i].reply.outcome);
    }
    return status;
}

void network_await_quiet(struct network *network)
{
    while (network->flight_count > 0 || service_is_applying(network->service)) {
        fiber_sleep(10 * MILLISECOND_US);
    }
}
