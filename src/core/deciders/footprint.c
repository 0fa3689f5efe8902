#include "core/deciders/footprint.h"

#include "format/term.h"

#define BITS_FOR_A_TAG 4

static void add_type(struct shape *shape, const char *type)
{
    shape->types |= UINT64_C(1) << (term_of_type(type) % 64);
}

static void add_tag(struct shape *shape, const char *tag)
{
    uint64_t term = term_of_tag(tag);
    for (size_t i = 0; i < BITS_FOR_A_TAG; i++, term /= 64) {
        shape->tags[i % 2] |= UINT64_C(1) << (term % 64);
    }
}

static void add_shape(struct footprint *footprint, const struct shape *shape)
{
    for (size_t i = 0; i < footprint->count; i++) {
        if (memcmp(&footprint->shapes[i], shape, sizeof *shape) == 0) {
            return;
        }
    }
    footprint->partial = footprint->count == FOOTPRINT_MOST_SHAPES;
    if (!footprint->partial) {
        footprint->shapes[footprint->count++] = *shape;
    }
}

void footprint_of_query(struct footprint *footprint, const tally_query *query)
{
    footprint->count = 0;
    footprint->partial = false;
    if (query->item_count == 0) {
        add_shape(footprint, &(struct shape){.types = UINT64_MAX});
    }
    for (size_t i = 0; i < query->item_count && !footprint->partial; i++) {
        const tally_query_item *item = &query->items[i];
        struct shape shape = {.types = item->type_count == 0 ? UINT64_MAX : 0};
        for (size_t j = 0; j < item->type_count; j++) {
            add_type(&shape, item->types[j]);
        }
        for (size_t j = 0; j < item->tag_count; j++) {
            add_tag(&shape, item->tags[j]);
        }
        add_shape(footprint, &shape);
    }
}

void footprint_of_events(struct footprint *footprint, const struct batch *batch)
{
    footprint->count = 0;
    footprint->partial = false;
    for (size_t i = 0; i < batch->record_count && !footprint->partial; i++) {
        const struct record *record = &batch->records[i];
        struct shape shape = {0};
        add_type(&shape, record->type);
        const char *tag = record->tags;
        for (size_t j = 0; j < record->tag_count; j++, tag = record_next_tag(tag)) {
            add_tag(&shape, tag);
        }
        add_shape(footprint, &shape);
    }
}

bool shape_may_match(const struct shape *item, const struct footprint *events)
{
    bool matches = events->partial;
    for (size_t i = 0; i < events->count && !matches; i++) {
        matches = shape_covers(item, &events->shapes[i]);
    }
    return matches;
}

bool footprint_may_match(const struct footprint *query, const struct footprint *events)
{
    bool matches = query->partial;
    for (size_t i = 0; i < query->count && !matches; i++) {
        matches = shape_may_match(&query->shapes[i], events);
    }
    return matches;
}

void footprint_encode(struct buffer *out, const struct footprint *footprint)
{
    buffer_put_byte(out, footprint->partial);
    for (size_t i = 0; i < footprint->count; i++) {
        buffer_put_u64(out, footprint->shapes[i].types);
        buffer_put_u64(out, footprint->shapes[i].tags[0]);
        buffer_put_u64(out, footprint->shapes[i].tags[1]);
    }
}

bool footprint_decode(struct slice bytes, struct footprint *footprint)
{
    struct decoder input = decoder_of(bytes);
    footprint->partial = decode_byte(&input) != 0;
    footprint->count = 0;
    while (input.left > 0 && footprint->count < FOOTPRINT_MOST_SHAPES) {
        struct shape *shape = &footprint->shapes[footprint->count++];
        shape->types = decode_u64(&input);
        shape->tags[0] = decode_u64(&input);
        shape->tags[1] = decode_u64(&input);
    }
    return decoder_done(&input);
}
