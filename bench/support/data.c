#include "support/data.h"

#include <stdio.h>
#include <string.h>

#define PAYLOADS 4096

/* A prime that divides no number of entities in use, so stepping by it visits each once. */
#define STRIDE 48271

/* Each # becomes a random letter or digit. */
static const char pattern[] =
    "{\"id\":\"########-####-####-####-############\",\"customer\":\"############\","
    "\"name\":\"####### #########\",\"address\":\"### ########### ######\",\"sku\":\"##########\","
    "\"quantity\":3,\"amount\":1249.5,\"paid\":true,\"note\":\"##### ####### ### ######## "
    "###### ##### ####### #####\"}";
_Static_assert(sizeof pattern == PAYLOAD_BYTES + 1, "the pattern is a whole payload");

static char payloads[PAYLOADS][PAYLOAD_BYTES];
static char region_tags[REGIONS][TAG_BYTES];

uint64_t data_random(uint64_t *state)
{
    *state = *state * UINT64_C(6364136223846793005) + 1;
    return *state >> 24;
}

void data_init(void)
{
    static const char alphabet[] = "abcdefghijklmnopqrstuvwxyz0123456789";
    uint64_t state = 1;
    for (size_t i = 0; i < PAYLOADS; i++) {
        memcpy(payloads[i], pattern, PAYLOAD_BYTES);
        for (char *at = payloads[i]; at < payloads[i] + PAYLOAD_BYTES; at++) {
            if (*at == '#') {
                *at = alphabet[data_random(&state) % (sizeof alphabet - 1)];
            }
        }
    }
    for (int i = 0; i < REGIONS; i++) {
        snprintf(region_tags[i], TAG_BYTES, "region=%d", i);
    }
}

const char *data_payload(uint64_t number)
{
    return payloads[number % PAYLOADS];
}

const char *data_region_tag(uint64_t region)
{
    return region_tags[region];
}

/* Not snprintf, which would cost a fifth of what the fastest stores take for an event. */
static void write_entity_tag(uint64_t entity, char tag[TAG_BYTES])
{
    char *at = stpcpy(tag, "entity=");
    for (int shift = 60; shift >= 0; shift -= 4) {
        *at++ = "0123456789abcdef"[entity >> shift & 15];
    }
    *at = '\0';
}

struct bench_event data_event(uint64_t entity, uint64_t payload, char tag[TAG_BYTES])
{
    write_entity_tag(entity, tag);
    return (struct bench_event){
        .type = entity % RARE_EVERY == 0 ? RARE_TYPE : "Changed",
        .tags = {tag, region_tags[data_region_of(entity)]},
        .payload = data_payload(payload),
    };
}

uint64_t data_entity_at(uint64_t index, uint64_t entities)
{
    return (index * STRIDE + index / entities * (entities / 7 + 1)) % entities;
}
