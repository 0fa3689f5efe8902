/* The events of the benchmarks. Each has 256 bytes of JSON and two tags: its entity, and its
 * entity's region, one of 16. One entity in 1,000 has events of the rare type. */
#ifndef TALLY_BENCH_DATA_H
#define TALLY_BENCH_DATA_H

#include <stddef.h>
#include <stdint.h>

#define PAYLOAD_BYTES 256
#define ENTITY_EVENTS 10
#define REGIONS 16
#define RARE_EVERY 1000
#define RARE_TYPE "Flagged"
#define TAG_BYTES 32

struct bench_event {
    const char *type;
    const char *tags[2];
    const char *payload;
};

/* Call it before the rest. */
void data_init(void);

uint64_t data_random(uint64_t *state);

/* One of 4,096 that share their field names and nothing else. */
const char *data_payload(uint64_t number);

const char *data_region_tag(uint64_t region);

static inline uint64_t data_region_of(uint64_t entity)
{
    return entity / RARE_EVERY % REGIONS;
}

/* The event points to `tag`, which gets the entity's. */
struct bench_event data_event(uint64_t entity, uint64_t payload, char tag[TAG_BYTES]);

/* Whose event comes at `index` of a store's first `entities * ENTITY_EVENTS`. An entity's events
 * are spread over the whole log, so no two share a page. */
uint64_t data_entity_at(uint64_t index, uint64_t entities);

#endif
