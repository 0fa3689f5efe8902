#include "engines/dynamodb/read/missing.h"

#include "query/prepare.h"

#define WIDEST_SPAN (16 * BUCKET_POSITIONS)
#define POSTINGS_PER_STEP 256

void missing_note_type(struct missing *missing, const char *type)
{
    for (size_t i = 0; i < LESSER(missing->types_seen, MISSING_TYPES); i++) {
        if (strcmp(missing->types[i], type) == 0) {
            return;
        }
    }
    size_t size = strlen(type) + 1;
    if (size <= sizeof missing->types[0]) {
        memcpy(missing->types[missing->types_seen++ % MISSING_TYPES], type, size);
    }
}

static tally_status open_probe(struct missing *missing, const struct scan_range *range,
                               struct position_range gap, struct call *call)
{
    missing_free(missing);
    const char *types[MISSING_TYPES];
    tally_query_item item = {.types = types,
                             .type_count = LESSER(missing->types_seen, MISSING_TYPES)};
    for (size_t i = 0; i < item.type_count; i++) {
        types[i] = missing->types[i];
    }
    struct scan_range probe = *range;
    probe.limit = UINT64_MAX;
    probe.after = gap.after;
    probe.head = gap.through;
    if (range->backwards) {
        probe.after -= LESSER(missing->span, gap.after - range->after);
    } else {
        probe.head += LESSER(missing->span, range->head - gap.through);
    }
    tally_status status = query_prepare(&(tally_query){.items = &item, .item_count = 1},
                                        &missing->arena, &missing->query, call);
    if (status == TALLY_OK) {
        status = candidates_open(&missing->candidates, &probe, &missing->query, call);
    }
    if (status == TALLY_OK) {
        missing->probe = probe;
        missing->span = LESSER(GREATER(4 * missing->span, BUCKET_POSITIONS), WIDEST_SPAN);
    }
    return status;
}

tally_status missing_step(struct missing *missing, const struct scan_range *range,
                          struct position_range gap, struct posting **postings, size_t *count,
                          bool *done, struct call *call)
{
    *count = 0;
    *done = missing->types_seen == 0;
    tally_status status = TALLY_OK;
    if (!*done && (gap.after < missing->probe.after || gap.through > missing->probe.head)) {
        status = open_probe(missing, range, gap, call);
    }
    if (status != TALLY_OK || *done) {
        return status;
    }
    if (missing->named_done == missing->named.count && !missing->candidates.ended) {
        vector_clear(&missing->named);
        missing->named_done = 0;
        status = candidates_step(&missing->candidates, &missing->probe, &missing->named, call);
    }

    uint64_t near = scan_range_rank(range, range->backwards ? gap.through : gap.after + 1);
    uint64_t far = near + (gap.through - gap.after) - 1;
    size_t total = missing->named.count;
    struct posting *named = missing->named.items;
    size_t at = missing->named_done;
    while (at < total && scan_range_rank(range, named[at].position) < near) {
        at++;
    }
    missing->named_done = at;
    while (at + *count < total && *count < POSTINGS_PER_STEP &&
           scan_range_rank(range, named[at + *count].position) <= far) {
        ++*count;
    }
    *postings = *count == 0 ? NULL : &named[at];
    *done = *count == 0 && (at < total || missing->candidates.ended);
    return status;
}

void missing_free(struct missing *missing)
{
    candidates_free(&missing->candidates);
    arena_free(&missing->arena);
    vector_free(&missing->named);
    missing->named_done = 0;
    missing->probe = (struct scan_range){0};
}
