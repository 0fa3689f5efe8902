#include "driver/workloads.h"

#include "support/measure.h"

#define HOT_ENTITIES 1000

/* What a read returned. */
struct found {
    uint64_t filled_through;
    uint64_t last;
    uint64_t filled; /* events that the store was filled with */
    uint64_t later;
    uint64_t head;
};

static void count_event(void *context, uint64_t position, const char *payload, size_t size)
{
    struct found *read = context;
    REQUIRE(position > read->last);
    REQUIRE(size == PAYLOAD_BYTES);
    read->last = position;
    if (position <= read->filled_through) {
        REQUIRE(memcmp(payload, data_payload(position - 1), PAYLOAD_BYTES) == 0);
        read->filled++;
    } else {
        read->later++;
    }
}

static struct found read_events(struct worker *worker, struct bench_query query)
{
    struct found read = {.filled_through = worker->entities * ENTITY_EVENTS};
    read.head = worker->store->read(worker->client, &query, count_event, &read);
    REQUIRE(read.head >= read.last);
    return read;
}

static bool append(struct worker *worker, const struct bench_event *events, size_t count,
                   const struct bench_query *guard)
{
    bool stored = worker->store->append(worker->client, events, count, guard) != 0;
    worker->appended += stored ? count : 0;
    return stored;
}

static struct bench_query entity_of(const struct bench_event *event)
{
    return (struct bench_query){event->type, event->tags[0]};
}

static struct bench_event random_event(struct worker *worker, char tag[TAG_BYTES])
{
    uint64_t number = data_random(&worker->random);
    return data_event(number % worker->entities, number, tag);
}

/* The next events of the pattern that stores are filled with. */
static uint64_t append_pattern(struct worker *worker, size_t count)
{
    struct bench_event events[BATCH_EVENTS];
    char tags[BATCH_EVENTS][TAG_BYTES];
    for (size_t i = 0; i < count; i++) {
        uint64_t index = worker->appended + i;
        events[i] = data_event(data_entity_at(index, worker->entities), index, tags[i]);
    }
    REQUIRE(count == 0 || append(worker, events, count, NULL));
    return count;
}

static uint64_t fill(struct worker *worker)
{
    uint64_t left = worker->entities * ENTITY_EVENTS - worker->appended;
    return append_pattern(worker, LESSER(left, BATCH_EVENTS));
}

static uint64_t batch(struct worker *worker)
{
    return append_pattern(worker, BATCH_EVENTS);
}

/* The guard reaches back over the whole log. */
static uint64_t create(struct worker *worker)
{
    char tag[TAG_BYTES];
    struct bench_event event = data_event(worker->next_entity++, worker->appended, tag);
    struct bench_query unused = entity_of(&event);
    REQUIRE(append(worker, &event, 1, &unused));
    return 1;
}

static uint64_t read_entity(struct worker *worker, const struct bench_event *event)
{
    struct found read = read_events(worker, entity_of(event));
    REQUIRE(read.filled == ENTITY_EVENTS);
    return read.head;
}

static uint64_t decide(struct worker *worker)
{
    char tag[TAG_BYTES];
    struct bench_event event = random_event(worker, tag);
    struct bench_query unchanged = entity_of(&event);
    do {
        unchanged.after = read_entity(worker, &event);
    } while (!append(worker, &event, 1, &unchanged));
    return 1;
}

static uint64_t entity(struct worker *worker)
{
    char tag[TAG_BYTES];
    struct bench_event event = random_event(worker, tag);
    read_entity(worker, &event);
    return 1;
}

/* Every entity in turn. */
static uint64_t sweep(struct worker *worker)
{
    char tag[TAG_BYTES];
    for (uint64_t number = 0; number < worker->entities; number++) {
        struct bench_event event = data_event(number, 0, tag);
        read_entity(worker, &event);
    }
    return worker->entities;
}

/* The same few entities, again and again. */
static uint64_t hot(struct worker *worker)
{
    char tag[TAG_BYTES];
    uint64_t number = data_random(&worker->random) % HOT_ENTITIES;
    struct bench_event event = data_event(number * (worker->entities / HOT_ENTITIES), 0, tag);
    read_entity(worker, &event);
    return 1;
}

static uint64_t rare(struct worker *worker)
{
    uint64_t region = data_random(&worker->random) % REGIONS;
    uint64_t rare_entities = (worker->entities / RARE_EVERY + REGIONS - 1 - region) / REGIONS;
    struct bench_query query = {RARE_TYPE, data_region_tag(region)};
    REQUIRE(read_events(worker, query).filled == rare_entities * ENTITY_EVENTS);
    return 1;
}

static uint64_t replay(struct worker *worker)
{
    struct found read = read_events(worker, (struct bench_query){0});
    REQUIRE(read.filled == read.filled_through);
    return read.filled + read.later;
}

const struct workload *workload_named(const char *name)
{
    static const struct workload workloads[] = {
        {"fill", fill},
        {"batch", batch},
        {"create", create},
        {"decide", decide, replay},
        {"entity", entity, replay},
        {"swept", entity, sweep},
        {"hot", hot},
        {"rare", rare},
        {"replay", replay},
    };
    for (size_t i = 0; i < COUNT_OF(workloads); i++) {
        if (strcmp(name, workloads[i].name) == 0) {
            return &workloads[i];
        }
    }
    return NULL;
}

uint64_t workload_head(struct worker *worker)
{
    return read_events(worker, (struct bench_query){"Unused", "unused"}).head;
}

void workload_verify(struct worker *worker, uint64_t head, uint64_t count)
{
    struct found read = read_events(worker, (struct bench_query){.after = head});
    REQUIRE(read.filled + read.later == count);

    char tag[TAG_BYTES];
    struct bench_event event = random_event(worker, tag);
    struct bench_query stale = entity_of(&event);
    REQUIRE(!append(worker, &event, 1, &stale));
}
