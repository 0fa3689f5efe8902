/* GET /v1/counters and GET /v1/checkpoints */
#include "internal/internal.h"
#include "server/dispatch.h"
#include "server/reply.h"
#include "server/routes/handlers.h"
#include "server/stream.h"
#include "json/writer.h"

/* Values change, so a piece could not be made again: with its last entry it must be kept whole. */
#define LONGEST_ENTRY_BYTES                                                                        \
    (2 * (TALLY_MAX_NAME_BYTES + TALLY_MAX_OWNER_BYTES + TALLY_MAX_ERROR_BYTES) + 256)
#define LISTING_PIECE_BYTES (STREAM_KEPT_BYTES - LONGEST_ENTRY_BYTES)

/* What has been put into the reply. */
struct progress {
    bool has_opening;
    uint64_t count;
    char name[TALLY_MAX_NAME_BYTES + 1]; /* of the last entry, or `start_after` */
};

struct listing {
    struct reply_stream stream;
    bool of_checkpoints;
    uint64_t limit;
    uint64_t last_position; /* from which lag is counted */
    struct progress progress;
};

static struct buffer *begin_entry(struct listing *listing)
{
    buffer_put_text(&listing->stream.piece, listing->progress.count++ == 0 ? "" : ",");
    return &listing->stream.piece;
}

static bool is_at_limit(const struct listing *listing)
{
    return listing->progress.count == listing->limit;
}

static tally_status end_entry(struct listing *listing, const char *name)
{
    const struct buffer *piece = &listing->stream.piece;
    memcpy(listing->progress.name, name, strlen(name) + 1);
    return piece->size >= LISTING_PIECE_BYTES || piece->failed || is_at_limit(listing)
               ? TALLY_DECLINED
               : TALLY_OK;
}

static tally_status put_counter(void *listing, const char *name, int64_t value)
{
    json_put_counter(begin_entry(listing), name, value);
    return end_entry(listing, name);
}

static tally_status put_checkpoint(void *context, const tally_checkpoint *checkpoint)
{
    struct listing *listing = context;
    json_put_listed_checkpoint(begin_entry(listing), checkpoint, listing->last_position);
    return end_entry(listing, checkpoint->name);
}

static tally_status put_opening(struct exchange *exchange, struct listing *listing)
{
    tally_status status = listing->of_checkpoints
                              ? tally_last_position(exchange->server->store,
                                                    &listing->last_position, &exchange->library)
                              : TALLY_OK;
    if (status == TALLY_OK) {
        buffer_put_text(&listing->stream.piece,
                        listing->of_checkpoints ? "{\"checkpoints\":[" : "{\"counters\":[");
        listing->progress.has_opening = true;
    }
    return status;
}

static enum fill_result fill(struct exchange *exchange)
{
    struct listing *listing = exchange->state;
    tally_status status = listing->progress.has_opening ? TALLY_OK : put_opening(exchange, listing);
    if (status == TALLY_OK && !is_at_limit(listing)) {
        tally_store *store = exchange->server->store;
        const char *prefix = exchange->parameters.of[PARAMETER_PREFIX].text;
        const char *after = listing->progress.name;
        status =
            listing->of_checkpoints
                ? tally_checkpoint_survey(store, after, put_checkpoint, listing, &exchange->library)
                : internal_counter_list(store, prefix != NULL ? prefix : "", after, put_counter,
                                        listing, &exchange->library);
    }
    if (status == TALLY_OK || (status == TALLY_DECLINED && is_at_limit(listing))) {
        buffer_put_text(&listing->stream.piece, "]}");
        return FILL_END;
    }
    if (status == TALLY_DECLINED) {
        return FILL_PIECE;
    }
    return dispatch_fail(exchange, status) == WORK_RETRY ? FILL_RETRY : FILL_FAILED;
}

static void release(struct exchange *exchange)
{
    stream_close(exchange->state);
}

static void start(struct exchange *exchange, bool of_checkpoints)
{
    static const struct stream_source source = {.fill = fill};
    const char *after = exchange->parameters.of[PARAMETER_START_AFTER].text;
    tally_status status =
        after == NULL ? TALLY_OK : internal_check_name("start_after", after, &exchange->library);
    struct listing *listing =
        status == TALLY_OK ? exchange_keep(exchange, sizeof *listing, release) : NULL;
    if (listing == NULL) {
        reply_failure(exchange, status == TALLY_OK ? call_no_memory(&exchange->own) : status);
        return;
    }
    const struct parameter_values *limit = &exchange->parameters.of[PARAMETER_LIMIT];
    listing->limit = limit->count > 0 ? limit->number : UINT64_MAX;
    if (after != NULL) {
        memcpy(listing->progress.name, after, strlen(after) + 1);
    }
    listing->of_checkpoints = of_checkpoints;
    stream_init(&listing->stream, exchange, &source, TYPE_JSON);
    stream_start(exchange, POOL_READS);
}

void handle_counter_list(struct exchange *exchange)
{
    start(exchange, false);
}

void handle_checkpoint_list(struct exchange *exchange)
{
    start(exchange, true);
}
