/* A stored snapshot is these bytes, cut into entries named "ID", "ID/1", "ID/2" and so on:
 *
 *     u64 x 4   the coverage: head, record hash, erasures, weight
 *     u64       the size of the state
 *     bytes     the state
 *     u64       a checksum, seeded with the id
 *
 * 1. Parts of different snapshots fail the checksum together, so they need no common write.
 * 2. The entry "erasures" holds a count of erasures, which only rises. Every part is written on
 *    condition that this is the snapshot's own count. An erasure raises it before it removes the
 *    snapshots, so a part from before the erasure is either removed or refused. */
#include "features/decisions/snapshots.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/backoff.h"
#include "core/listing.h"
#include "features/decisions/hints.h"

#define GUARD "erasures"
#define HEADER_BYTES (5 * sizeof(uint64_t))

/* A snapshot is due once it saves this much weight, and 1 more for each 2 KB that it has. */
#define DUE_WEIGHT 12

/* After this long a handle asks whether others have stored a newer snapshot than it has. */
#define LOOK_AGAIN_US (10 * SECOND_US)

/* ---- Ids ---- */

static struct snapshot_id digest_of_item(const tally_query_item *item, struct buffer *scratch)
{
    buffer_put_varint(scratch, item->type_count);
    for (size_t i = 0; i < item->type_count; i++) {
        buffer_put_string(scratch, item->types[i]);
    }
    for (size_t i = 0; i < item->tag_count; i++) {
        buffer_put_string(scratch, item->tags[i]);
    }
    struct snapshot_id digest;
    hash128(buffer_slice(scratch), digest.digest);
    return digest;
}

static int compare_digests(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(struct snapshot_id));
}

bool snapshot_identify(const char *name, const tally_query *query, struct snapshot_id *id)
{
    VECTOR(struct snapshot_id) items = {0};
    struct buffer text = {0};
    bool failed = false;
    for (size_t i = 0; i < query->item_count; i++) {
        vector_push(&items, digest_of_item(&query->items[i], &text));
        failed = failed || text.failed;
        buffer_clear(&text);
    }
    vector_sort(&items, compare_digests);
    buffer_put_string(&text, name);
    buffer_put(&text, items.items, items.count * sizeof *items.items);
    hash128(buffer_slice(&text), id->digest);
    failed = failed || text.failed || items.failed;
    buffer_free(&text);
    vector_free(&items);
    return !failed;
}

struct part_name {
    char text[2 * HASH128_BYTES + sizeof "/18446744073709551615"];
};

static struct part_name name_of(const struct snapshot_id *id, size_t part)
{
    struct part_name name;
    int size = snprintf(name.text, sizeof name.text, "%016" PRIx64 "%016" PRIx64,
                        load_u64(id->digest), load_u64(id->digest + sizeof(uint64_t)));
    if (part > 0) {
        snprintf(name.text + size, sizeof name.text - (size_t)size, "/%zu", part);
    }
    return name;
}

/* ---- Reading ---- */

/* Gathers the parts, as far as they are there. */
static tally_status read_parts(tally_store *store, const struct snapshot_id *id,
                               struct buffer *whole, struct call *call)
{
    struct entry_read read = {0};
    tally_status status = TALLY_OK;
    for (size_t part = 0, size = 1; whole->size < size; part++) {
        struct part_name name = name_of(id, part);
        status = hint_read(store, name.text, &read, call);
        if (status != TALLY_OK || !read.found) {
            break;
        }
        buffer_put(whole, read.bytes.bytes, read.bytes.size);
        if (whole->failed || read.bytes.size != ENTRY_MAX_BYTES) {
            break;
        }
        uint64_t state_size = load_u64(whole->bytes + HEADER_BYTES - sizeof(uint64_t));
        size = HEADER_BYTES + LESSER(state_size, TALLY_MAX_SNAPSHOT_BYTES) + sizeof(uint64_t);
    }
    buffer_free(&read.bytes);
    return status;
}

static bool decode(struct slice bytes, const struct snapshot_id *id, struct coverage *covers,
                   struct slice *state)
{
    if (!checksum_take(&bytes, load_u64(id->digest))) {
        return false;
    }
    struct decoder input = decoder_of(bytes);
    covers->head = decode_u64(&input);
    covers->record_hash = decode_u64(&input);
    covers->erasures = decode_u64(&input);
    covers->weight = decode_u64(&input);
    *state = decode_bytes(&input, decode_u64(&input));
    return decoder_done(&input) && state->size <= TALLY_MAX_SNAPSHOT_BYTES;
}

/* Notes what the store has. With `adopts`, that replaces `snapshot` if it is news and newer. */
static tally_status look(tally_store *store, const struct snapshot_id *id,
                         struct snapshot *snapshot, bool adopts, struct call *call)
{
    struct buffer whole = {0};
    struct coverage covers;
    struct slice state;
    snapshot->looked_us = call_now_us(call);
    tally_status status = read_parts(store, id, &whole, call);
    if (status != TALLY_OK || !decode(buffer_slice(&whole), id, &covers, &state)) {
        snapshot->stored = (struct coverage){0};
    } else if (covers.head != snapshot->stored.head ||
               covers.record_hash != snapshot->stored.record_hash ||
               covers.erasures != snapshot->stored.erasures) {
        snapshot->stored = covers;
        if (adopts && covers.erasures >= snapshot->covers.erasures &&
            (covers.head > snapshot->covers.head || covers.erasures > snapshot->covers.erasures)) {
            buffer_clear(&snapshot->state);
            buffer_put(&snapshot->state, state.bytes, state.size);
            snapshot->covers = snapshot->state.failed ? (struct coverage){0} : covers;
        }
    }
    buffer_free(&whole);
    return status;
}

tally_status snapshot_find(tally_store *store, const struct snapshot_id *id,
                           struct snapshot *snapshot, struct call *call)
{
    if (snapshot_cache_get(&store->snapshots, id, snapshot) &&
        call_now_us(call) - snapshot->looked_us < LOOK_AGAIN_US) {
        return TALLY_OK;
    }
    struct call aside;
    hint_call_begin(&aside, call);
    return hint_call_end(&aside, look(store, id, snapshot, true, &aside), call);
}

/* ---- Writing ---- */

static tally_status raise_guard(tally_store *store, uint64_t erasures, struct call *call)
{
    struct backoff backoff = backoff_start(call, MILLISECOND_US, 100 * MILLISECOND_US);
    struct entry_read read = {0};
    tally_status status = TALLY_OK;
    while (status == TALLY_OK) {
        status = hint_read(store, GUARD, &read, call);
        if (status != TALLY_OK || (read.found && read.value >= (int64_t)erasures)) {
            break;
        }
        struct entry_version seen = entry_version_of(&read);
        struct entry_write write = {.name = GUARD, .value = (int64_t)erasures, .expected = &seen};
        status = hint_write(store, write, call);
        if (status != TALLY_CONFLICT) {
            break;
        }
        status = backoff_pause(&backoff, call);
    }
    buffer_free(&read.bytes);
    return status;
}

/* The first part goes last, so that a reader finds no snapshot before it is whole. */
static tally_status write_parts(tally_store *store, const struct snapshot_id *id,
                                const struct coverage *covers, struct slice whole,
                                struct call *call)
{
    tally_status status = TALLY_OK;
    for (size_t part = (whole.size - 1) / ENTRY_MAX_BYTES + 1; part-- > 0 && status == TALLY_OK;) {
        size_t offset = part * ENTRY_MAX_BYTES;
        struct part_name name = name_of(id, part);
        struct entry_write write = {
            .name = name.text,
            .value = (int64_t)covers->head,
            .detail = (int64_t)covers->erasures,
            .bytes = {whole.bytes + offset, LESSER(whole.size - offset, ENTRY_MAX_BYTES)},
            .guard = GUARD,
            .guard_version = {.found = true, .value = (int64_t)covers->erasures},
        };
        status = hint_write(store, write, call);
    }
    return status;
}

static tally_status write_snapshot(tally_store *store, const struct snapshot_id *id,
                                   const struct snapshot *snapshot, struct call *call)
{
    const struct coverage *covers = &snapshot->covers;
    struct buffer whole = {0};
    buffer_put_u64(&whole, covers->head);
    buffer_put_u64(&whole, covers->record_hash);
    buffer_put_u64(&whole, covers->erasures);
    buffer_put_u64(&whole, covers->weight);
    buffer_put_u64(&whole, snapshot->state.size);
    buffer_put(&whole, snapshot->state.bytes, snapshot->state.size);
    checksum_put(&whole, load_u64(id->digest));
    tally_status status = whole.failed ? call_no_memory(call)
                                       : write_parts(store, id, covers, buffer_slice(&whole), call);
    if (status == TALLY_CONFLICT && raise_guard(store, covers->erasures, call) == TALLY_OK) {
        status = write_parts(store, id, covers, buffer_slice(&whole), call);
    }
    buffer_free(&whole);
    return status;
}

static bool is_due(const struct snapshot *snapshot)
{
    const struct coverage *stored = &snapshot->stored;
    uint64_t saved = stored->erasures == snapshot->covers.erasures ? stored->weight : 0;
    return snapshot->covers.weight > saved &&
           snapshot->covers.weight - saved >= DUE_WEIGHT + snapshot->state.size / (2 * KIB);
}

bool snapshot_store_if_due(tally_store *store, const struct snapshot_id *id,
                           struct snapshot *snapshot, struct call *call)
{
    if (!is_due(snapshot)) {
        return true;
    }

    /* Another process may just have stored it, and a read costs far less than a write. */
    struct call aside;
    hint_call_begin(&aside, call);
    tally_status status = call_check_cancelled(&aside);
    if (status == TALLY_OK) {
        status = look(store, id, snapshot, false, &aside);
    }
    if (status != TALLY_CANCELLED && is_due(snapshot)) {
        status = write_snapshot(store, id, snapshot, &aside);
        snapshot->stored = snapshot->covers; /* also if it failed, or every call would try */
    }
    snapshot_cache_put(&store->snapshots, id, snapshot);
    hint_call_end(&aside, TALLY_OK, call);
    return status == TALLY_OK;
}

/* ---- Removing ---- */

struct removal {
    tally_store *store;
    uint64_t snapshots;
};

static tally_status remove_unless_guard(void *context, const struct named_value *entry,
                                        struct call *call)
{
    struct removal *removal = context;
    if (strcmp(entry->name, GUARD) == 0) {
        return TALLY_OK;
    }
    tally_status status =
        hint_write(removal->store, (struct entry_write){.name = entry->name, .remove = true}, call);
    bool is_first_part = strlen(entry->name) == 2 * (size_t)HASH128_BYTES;
    removal->snapshots += status == TALLY_OK && is_first_part;
    return status;
}

static tally_status remove_stored(struct removal *removal, struct call *call)
{
    struct register_range all = {.kind = REGISTER_SNAPSHOT};
    return listing_walk(removal->store->engine, all, remove_unless_guard, removal, call);
}

tally_status snapshots_remove_all(tally_store *store, uint64_t erasures, struct call *call)
{
    snapshot_cache_clear(&store->snapshots);
    tally_status status = raise_guard(store, erasures, call);
    if (status == TALLY_DAMAGED) {
        struct entry_write guard = {.name = GUARD, .value = (int64_t)erasures};
        status = hint_write(store, guard, call);
    }
    if (status == TALLY_OK) {
        status = remove_stored(&(struct removal){store}, call);
    }
    return call_wrap(call, status, "remove the snapshots");
}

tally_status tally_snapshot_clear(tally_store *store, uint64_t *removed, tally_call *caller)
{
    struct call call;
    struct removal removal = {store};
    tally_status status = store_enter(store, &call, caller);
    if (status == TALLY_OK) {
        snapshot_cache_clear(&store->snapshots);
        status = remove_stored(&removal, &call);
    }
    if (removed != NULL) {
        *removed = removal.snapshots;
    }
    return store_leave(&call, status, caller);
}
