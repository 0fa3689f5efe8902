/* The first event of an append has the key, which leads to the last. One in the middle shows
 * nothing. Unless the engine knows where its append ends, the log is read on from there. All events
 * of an append have one time, and that tells how far to go. scattered.h has the exceptions. */
#include "features/erasure/digests.h"

#include "core/idempotency.h"

static const tally_query everything = {0};

/* Adds the end of the append that has the key, if that append began by `position`. */
static tally_status add_by_key(tally_store *store, const char *text, uint64_t position,
                               u64_vector *found, struct call *call)
{
    struct key key;
    tally_status status = key_init(&key, text, call);
    if (status == TALLY_OK) {
        status = key_look_up(&key, store->engine, call);
    }
    if (status == TALLY_OK && key.first <= position && position < key.last &&
        memcmp(key.stored_digest, record_erased_digest, RECORD_DIGEST_BYTES) != 0) {
        vector_push(found, key.last);
    }
    return status;
}

/* Adds the end of an append, if it has a digest. */
static tally_status add_end(tally_store *store, uint64_t last, u64_vector *found, struct call *call)
{
    tally_cursor cursor = {0};
    const tally_event *event = NULL;
    tally_read_options one = {.after = last - 1, .before = last + 1, .limit = 1};
    tally_status status = cursor_start(&cursor, store, &everything, &one, call);
    status = status == TALLY_OK ? cursor_next(&cursor, &event, call) : status;
    if (event != NULL && cursor.record.request_digest != NULL &&
        memcmp(cursor.record.request_digest, record_erased_digest, RECORD_DIGEST_BYTES) != 0) {
        vector_push(found, last);
    }
    cursor_stop(&cursor);
    return status;
}

tally_status digest_search_add(struct digest_search *search, const tally_cursor *cursor,
                               u64_vector *found, struct call *call)
{
    const tally_event *event = &cursor->view.event;
    const struct engine_ops *ops = search->store->engine->ops;
    uint64_t last = 0;
    tally_status status =
        ops->scan_inspect == NULL ? TALLY_OK : ops->scan_inspect(cursor->scan, &last, call);
    if (status != TALLY_OK) {
        return call_wrap(call, status, "nothing was erased");
    }
    if (last != 0) {
        bool is_new = last != search->known_end && last != event->position;
        search->known_end = last;
        return is_new ? add_end(search->store, last, found, call) : TALLY_OK;
    }
    const char *key = record_key(&cursor->record);
    if (key == NULL) {
        vector_push(&search->keyless, (struct keyless_event){event->position, event->time_us});
        return search->keyless.failed ? call_no_memory(call) : TALLY_OK;
    }
    return cursor->record.request_digest != NULL
               ? TALLY_OK
               : add_by_key(search->store, key, event->position, found, call);
}

struct walk {
    const struct digest_search *search;
    size_t next;                /* of the keyless events, the first that is still ahead */
    struct keyless_event event; /* the latest that is not */
    bool key_seen;              /* since that one */
    uint64_t at;
    uint64_t until;
};

static void pass_keyless(struct walk *walk)
{
    const struct keyless_event *events = walk->search->keyless.items;
    for (; walk->next < walk->search->keyless.count && events[walk->next].position <= walk->at;
         walk->next++) {
        walk->event = events[walk->next];
        walk->key_seen = false;
        walk->until = walk->event.position + SCATTER_MARGIN;
    }
}

/* Reads up to `until` as it is now, and says whether the last event had the time. */
static tally_status read_on(struct walk *walk, bool *in_append, u64_vector *found,
                            struct call *call)
{
    uint64_t through = LESSER(walk->until, walk->search->head);
    tally_cursor cursor = {0};
    const tally_event *event = NULL;
    tally_status status =
        cursor_start(&cursor, walk->search->store, &everything,
                     &(tally_read_options){.after = walk->at, .before = through + 1}, call);
    while (status == TALLY_OK && (status = cursor_next(&cursor, &event, call)) == TALLY_OK &&
           event != NULL) {
        const char *key = record_key(&cursor.record);
        bool same_time = event->time_us == walk->event.time_us;
        if (key != NULL && cursor.record.request_digest != NULL && (same_time || !walk->key_seen)) {
            status = add_by_key(walk->search->store, key, walk->event.position, found, call);
        }
        *in_append = same_time && key == NULL;
        walk->key_seen |= key != NULL;
        walk->until = *in_append ? event->position + SCATTER_MARGIN : walk->until;
        walk->at = event->position;
        pass_keyless(walk);
    }
    cursor_stop(&cursor);
    walk->at = through;
    return status;
}

/* Passes over the middle of a long append, in steps that double and then halve. */
static tally_status leap(struct walk *walk, struct call *call)
{
    tally_status status = TALLY_OK;
    bool overshot = false;
    for (uint64_t step = SCATTER_MARGIN; step >= SCATTER_MARGIN && status == TALLY_OK;) {
        tally_read_options one = {
            .after = walk->at + step - 1, .before = walk->at + step + 1, .limit = 1};
        tally_cursor cursor = {0};
        const tally_event *event = NULL;
        if (one.after < walk->search->head) {
            status = cursor_start(&cursor, walk->search->store, &everything, &one, call);
            status = status == TALLY_OK ? cursor_next(&cursor, &event, call) : status;
        }
        if (event != NULL && event->time_us == walk->event.time_us &&
            record_key(&cursor.record) == NULL) {
            walk->at = event->position;
        } else {
            overshot = true;
        }
        cursor_stop(&cursor);
        step = overshot ? step / 2 : step * 2;
    }
    pass_keyless(walk);
    walk->until = walk->at + SCATTER_MARGIN;
    return status;
}

static bool has_keyless_within(const struct digest_search *search, struct span span)
{
    size_t low = 0;
    for (size_t high = search->keyless.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (search->keyless.items[middle].position <= span.first) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low < search->keyless.count && search->keyless.items[low].position < span.last;
}

static tally_status add_scattered(struct digest_search *search, u64_vector *found,
                                  struct call *call)
{
    tally_status status = TALLY_OK;
    if (search->keyless.count > 0 && !search->has_scattered) {
        status = scattered_list(search->store, &search->scattered, call);
        search->has_scattered = true;
    }
    for (size_t i = 0; i < search->scattered.count && status == TALLY_OK; i++) {
        struct span span = search->scattered.items[i];
        if (has_keyless_within(search, span)) {
            status = add_end(search->store, span.last, found, call);
        }
    }
    return status;
}

tally_status digest_search_run(struct digest_search *search, u64_vector *found, struct call *call)
{
    struct walk walk = {.search = search};
    tally_status status = add_scattered(search, found, call);
    while (status == TALLY_OK) {
        if (walk.at >= LESSER(walk.until, search->head)) {
            if (walk.next == search->keyless.count) {
                break;
            }
            walk.at = search->keyless.items[walk.next].position;
            pass_keyless(&walk);
        }
        bool in_append = false;
        status = read_on(&walk, &in_append, found, call);
        if (status == TALLY_OK && in_append) {
            status = leap(&walk, call);
        }
    }
    vector_clear(&search->keyless);
    return status;
}

void digest_search_free(struct digest_search *search)
{
    vector_free(&search->keyless);
    vector_free(&search->scattered);
}
