#include "core/idempotency.h"

#include <inttypes.h>

#include "base/hash.h"
#include "format/event.h"
#include "format/term.h"

_Static_assert(RECORD_DIGEST_BYTES == HASH128_BYTES, "a digest is one hash");

tally_status key_init(struct key *key, const char *text, struct call *call)
{
    memset(key, 0, offsetof(struct key, tag));
    tally_status status = text == NULL ? TALLY_OK : name_check("key", text, call);
    if (text != NULL && status == TALLY_OK) {
        key->tag[0] = RECORD_KEY_MARK;
        key->text = memcpy(key->tag + 1, text, strlen(text) + 1);
        key->tags[0] = key->tag;
        key->item = (tally_query_item){.tags = key->tags, .tag_count = 1};
        key->query = (tally_query){&key->item, 1};
    }
    return status;
}

static void outline_add(struct outline *outline, const char *type)
{
    outline->last_type = term_of_type(type);
    outline->first_type = outline->count++ == 0 ? outline->last_type : outline->first_type;
}

bool key_absorb(struct key *key, const tally_event *event, struct buffer *scratch)
{
    outline_add(&key->outline, event->type);
    tally_event timeless = *event;
    timeless.time_us = 0;
    buffer_clear(scratch);
    buffer_put(scratch, key->request_digest, sizeof key->request_digest);
    record_encode(scratch, &timeless, NULL, NULL);
    hash128(buffer_slice(scratch), key->request_digest);
    return !scratch->failed;
}

tally_status key_look_up(struct key *key, struct engine *engine, struct call *call)
{
    struct scan_request request = {.query = key->query, .through = TALLY_MAX_POSITION, .limit = 2};
    struct scan *scan = NULL;
    tally_status status = engine->ops->scan_open(engine, &request, &scan, call);
    if (status != TALLY_OK) {
        return status;
    }
    for (uint64_t i = 0; i < request.limit && key->last == 0; i++) {
        struct record record;
        uint64_t position = 0;
        status = engine->ops->scan_next(scan, &record, &position, call);
        if (status != TALLY_OK || position == 0) {
            break;
        }
        key->first = i == 0 ? position : key->first;
        outline_add(&key->stored_outline, record.type);
        key->stored_outline.count = position - key->first + 1;
        if (record.request_digest != NULL) {
            key->last = position;
            memcpy(key->stored_digest, record.request_digest, sizeof key->stored_digest);
        }
    }
    engine->ops->scan_close(scan);
    if (status == TALLY_OK && key->first != 0 && key->last == 0) {
        return call_fail(call, TALLY_DAMAGED, "the append at position %" PRIu64 " has no end",
                         key->first);
    }
    return status;
}

/* On DynamoDB other events may lie between those of an append, so there may be fewer than fit. */
static bool outline_fits(struct outline given, struct outline stored)
{
    return given.first_type == stored.first_type && given.last_type == stored.last_type &&
           given.count <= stored.count && (given.count == 1) == (stored.count == 1);
}

tally_status key_check_events(const struct key *key, struct call *call)
{
    if (memcmp(record_erased_digest, key->stored_digest, RECORD_DIGEST_BYTES) == 0
            ? !outline_fits(key->outline, key->stored_outline)
            : memcmp(key->request_digest, key->stored_digest, RECORD_DIGEST_BYTES) != 0) {
        return call_fail(call, TALLY_INVALID,
                         "key \"%s\" was already used for other events, at position %" PRIu64,
                         key->text, key->first);
    }
    return TALLY_OK;
}
