/* On DynamoDB other appends can lie inside a streamed one, so the rest of a torn append may be
 * anywhere above the cut, and moving the cut down may tear another. */
#include "features/transfer/cut.h"

#include "base/hash.h"
#include "features/transfer/walk.h"

/* An append with a key whose last event has not come yet. */
struct open_append {
    uint64_t key_hash;
    uint64_t first;
};

struct cutting {
    uint64_t through;

    /* Of the events at or below `through`. */
    int64_t latest_us;
    int64_t run_us; /* the time of the last, which all from `run_first` on have */
    uint64_t run_first;
    VECTOR(struct open_append) open;

    /* The times above `through` that could also be below it. Time mostly rises, so they are few. */
    VECTOR(int64_t) suspects;
    bool has_passed; /* the survey is above `through` */
    bool tears_run;

    uint64_t lowest_torn; /* the first event of a torn append, or 0 */
    bool drops_others;    /* a cut below that drops more than the torn appends */
};

static void track_key(struct cutting *cutting, const struct record *record, uint64_t position)
{
    const char *key = record_key(record);
    if (key == NULL) {
        return;
    }
    uint64_t key_hash = hash64(slice_of_text(key), 0);
    if (record->request_digest == NULL) {
        vector_push(&cutting->open, (struct open_append){.key_hash = key_hash, .first = position});
        return;
    }
    for (size_t i = 0; i < cutting->open.count; i++) {
        if (cutting->open.items[i].key_hash == key_hash) {
            cutting->open.items[i] = cutting->open.items[--cutting->open.count];
        }
    }
}

static tally_status survey(void *context, const struct record *record, uint64_t position,
                           struct call *call)
{
    struct cutting *cutting = context;
    size_t count = cutting->suspects.count;
    if (position <= cutting->through) {
        cutting->latest_us = GREATER(cutting->latest_us, record->time_us);
        if (record->time_us != cutting->run_us) {
            cutting->run_us = record->time_us;
            cutting->run_first = position;
        }
        track_key(cutting, record, position);
    } else if (record->time_us % MILLISECOND_US == 0) {
        cutting->tears_run |= !cutting->has_passed && record->time_us == cutting->run_us;
    } else if (record->time_us <= cutting->latest_us &&
               (count == 0 || cutting->suspects.items[count - 1] != record->time_us)) {
        vector_push(&cutting->suspects, record->time_us);
    }
    cutting->has_passed = position > cutting->through;
    return cutting->open.failed || cutting->suspects.failed ? call_no_memory(call) : TALLY_OK;
}

static int compare_times(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left;
    int64_t b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static tally_status find_torn(void *context, const struct record *record, uint64_t position,
                              struct call *call)
{
    struct cutting *cutting = context;
    bool torn = bsearch(&record->time_us, cutting->suspects.items, cutting->suspects.count,
                        sizeof record->time_us, compare_times) != NULL;
    if (torn && cutting->lowest_torn == 0) {
        cutting->lowest_torn = position;
    }
    cutting->drops_others |= !torn && cutting->lowest_torn != 0;
    return TALLY_OK;
}

/* Moves `through` below every append that it tears. `*last` is the highest position that can hold
 * the rest of one, and becomes that for the next round. */
static tally_status lower_once(struct engine *engine, struct cutting *cutting, uint64_t *last,
                               struct call *call)
{
    struct scan_request request = {.through = *last, .limit = UINT64_MAX};
    uint64_t head = 0;
    tally_status status = walk_records(engine, &request, survey, cutting, &head, call);
    *last = request.through = cutting->through = LESSER(cutting->through, head);
    if (status == TALLY_OK && cutting->suspects.count > 0) {
        vector_sort(&cutting->suspects, compare_times);
        status = walk_records(engine, &request, find_torn, cutting, NULL, call);
    }
    if (cutting->lowest_torn != 0) {
        cutting->through = cutting->lowest_torn - 1;
    } else if (cutting->tears_run) {
        cutting->through = cutting->run_first - 1;
    }
    for (size_t i = 0; i < cutting->open.count; i++) {
        if (cutting->open.items[i].first <= cutting->through) {
            cutting->through = cutting->open.items[i].first - 1;
            cutting->drops_others = true;
        }
    }
    return status;
}

tally_status cut_find(struct engine *engine, uint64_t before, uint64_t *through, struct call *call)
{
    assert(before > 0);
    *through = LESSER(before - 1, TALLY_MAX_POSITION);
    uint64_t last = TALLY_MAX_POSITION;
    tally_status status = TALLY_OK;
    for (bool again = true; again && status == TALLY_OK;) {
        struct cutting cutting = {.through = *through, .latest_us = INT64_MIN, .run_us = INT64_MIN};
        status = lower_once(engine, &cutting, &last, call);
        *through = cutting.through;
        again = cutting.drops_others;
        vector_free(&cutting.open);
        vector_free(&cutting.suspects);
    }
    return status;
}
