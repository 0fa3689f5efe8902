/* 1. The first read of a run fixes the head, and the others end there. It asks about the queries of
 *    all the projections, so that the head cuts no append that any of them can see.
 * 2. A state is continued only by a read that has the count of erasures of the reads that made it.
 * 3. A snapshot is used only once the read has met its last event again, byte for byte, as the
 *    first match at or above its head. Records hold their times, so another log has that event only
 *    by an import, and then its count of erasures differs (see struct scan).
 * 4. A state is encoded before `decide` sees it.
 * 5. Whatever cannot be continued is reset and folded from the start. */
#include "features/decisions/fold.h"

#include "features/decisions/snapshots.h"
#include "query/match.h"

#define MOST_KEPT_BYTES 16000000

/* Reading this much again costs about as much as a read of its own. */
#define LIGHT_WEIGHT 8

/* How many projections share a read for their newest events. */
#define LATEST_TOGETHER 16

tally_status fold_begin(struct fold *fold, tally_store *store, const struct fold_request *request,
                        struct call *call)
{
    size_t count = request->count;
    if (request->projections == NULL || count == 0) {
        return call_fail(call, TALLY_INVALID, "there must be at least one projection");
    }
    fold->store = store;
    fold->keeps = request->may_repeat;
    fold->foldings = arena_array(&fold->arena, count, sizeof *fold->foldings);
    fold->members = arena_array(&fold->arena, count, sizeof(struct folding *));
    tally_query *queries = arena_array(&fold->arena, count, sizeof *queries);
    if (fold->foldings == NULL || fold->members == NULL || queries == NULL) {
        return call_no_memory(call);
    }
    fold->count = count;
    for (size_t i = 0; i < count; i++) {
        tally_status status = folding_init(&fold->foldings[i], request, i, &fold->arena, call);
        if (status != TALLY_OK) {
            return status;
        }
        queries[i] = fold->foldings[i].projection.query;
        fold->members[i] = &fold->foldings[i];
    }
    fold->query_set = query_set_build(queries, count, &fold->arena);
    return fold->query_set == NULL
               ? call_no_memory(call)
               : foldings_unite(fold->members, count, &fold->arena, &fold->query, call);
}

/* ---- Folding one event ---- */

static void keep(struct fold *fold, const struct record *record, uint64_t position)
{
    buffer_put_u64(&fold->kept, position);
    buffer_put(&fold->kept, record->encoded.bytes, record->encoded.size);
    if (fold->kept.failed || fold->kept.size > MOST_KEPT_BYTES) {
        buffer_free(&fold->kept);
        fold->keeps = false;
    }
}

/* Gives an event to the projections that it matches and that have not had it. */
static tally_status fold_event(struct fold *fold, const struct record *record,
                               const tally_event *event, bool is_new, struct call *call)
{
    tally_status status = TALLY_OK;
    const size_t *matches = NULL;
    size_t count = query_set_match(fold->query_set, record, &matches);
    bool wanted_again = false;
    for (size_t i = 0; i < count && status == TALLY_OK; i++) {
        struct folding *folding = &fold->foldings[matches[i]];
        if (folding->stage == VERIFYING) {
            status = folding_verify(folding, record, event->position, call);
        } else if (folding->stage == FOLDING && event->position > folding->covers.head &&
                   (is_new || folding_is_plain(folding))) {
            wanted_again = wanted_again || folding_is_plain(folding);
            status = folding_add(folding, record, event, call);
        }
    }
    if (is_new && wanted_again && fold->keeps) {
        keep(fold, record, event->position);
    }
    return status;
}

/* ---- Reads ---- */

/* A read for some of the projections. */
struct pass {
    struct folding **members;
    size_t count;
    tally_cursor cursor;
    tally_query query;
    struct arena arena;
    uint64_t position; /* of the last event */
    uint64_t events;
};

static tally_status fix_head(struct fold *fold, struct call *call)
{
    tally_cursor cursor = {0};
    tally_read_options options = {.head_only = true, .backwards = true};
    tally_status status = cursor_start(&cursor, fold->store, &fold->query, &options, call);
    fold->head = cursor.head;
    fold->head_is_fixed = true;
    cursor_stop(&cursor);
    return status;
}

/* Whatever this returns, pass_end must follow. */
static tally_status pass_begin(struct fold *fold, struct pass *pass, tally_read_options options,
                               struct call *call)
{
    tally_status status = TALLY_OK;
    pass->query = fold->query;
    if (pass->count < fold->count) {
        status = foldings_unite(pass->members, pass->count, &pass->arena, &pass->query, call);
        if (status == TALLY_OK && !fold->head_is_fixed) {
            status = fix_head(fold, call);
        }
    }
    if (fold->head_is_fixed && options.before == 0) {
        options.before = fold->head + 1;
    }
    if (status == TALLY_OK) {
        status = cursor_start(&pass->cursor, fold->store, &pass->query, &options, call);
    }
    if (status == TALLY_OK && !fold->head_is_fixed) {
        fold->head = pass->cursor.head;
        fold->head_is_fixed = true;
    }
    return status;
}

/* Folds the read's events, unless `status` is a failure, and ends it. */
static tally_status pass_end(struct fold *fold, struct pass *pass, tally_status status,
                             struct call *call)
{
    while (status == TALLY_OK) {
        const tally_event *event;
        status = cursor_next(&pass->cursor, &event, call);
        if (event == NULL) {
            break;
        }
        pass->position = event->position;
        pass->events++;
        status = fold_event(fold, &pass->cursor.record, event, true, call);
    }
    cursor_stop(&pass->cursor);
    arena_free(&pass->arena);
    return status;
}

/* After a forward read. A snapshot that it could not use is given up. */
static void finish_members(const struct pass *pass)
{
    for (size_t i = 0; i < pass->count; i++) {
        struct folding *member = pass->members[i];
        member->stage = member->stage == FOLDING ? DONE : UNREAD;
        if (member->stage == UNREAD) {
            member->snapshot.covers = (struct coverage){0};
            member->snapshot.stored.weight = 0;
        }
    }
}

/* A pass for the projections that are still unread, and are or are not `latest_only`. */
static struct pass pass_for_unread(struct fold *fold, bool latest_only)
{
    struct pass pass = {.members = fold->members};
    for (size_t i = 0; i < fold->count; i++) {
        struct folding *folding = &fold->foldings[i];
        if (folding->stage == UNREAD && folding->options.latest_only == latest_only) {
            pass.members[pass.count++] = folding;
        }
    }
    return pass;
}

/* ---- Going on from the last run ---- */

static tally_status replay_kept(struct fold *fold, struct call *call)
{
    tally_status status = TALLY_OK;
    struct decoder kept = decoder_of(buffer_slice(&fold->kept));
    while (kept.left > 0 && status == TALLY_OK) {
        uint64_t position = decode_u64(&kept);
        struct record record;
        struct event_view view;
        bool decoded = record_decode(&kept, &record);
        assert(decoded);
        record_view(&record, position, &view);
        status = fold_event(fold, &record, &view.event, false, call);
    }
    return status;
}

/* Sets the state as the last run left it, or resets it for a replay, or leaves it unread. */
static tally_status take_up(struct fold *fold, struct folding *folding, bool *replays,
                            struct call *call)
{
    const tally_projection_options *options = &folding->options;
    tally_status status =
        options->resume == NULL ? TALLY_DECLINED : options->resume(folding->projection.state);
    if (status != TALLY_DECLINED) {
        folding->stage = FOLDING;
        return store_callback_result(status, "resume", call);
    }
    if (folding_is_plain(folding) ? fold->keeps : folding->covers.head == 0) {
        *replays = *replays || folding->covers.head != 0;
        folding_reset(folding, folding->covers.erasures);
    } else if (!folding_is_plain(folding) &&
               folding->snapshot.covers.head == folding->covers.head) {
        return folding_decode(folding, call);
    }
    return TALLY_OK;
}

static tally_status read_what_is_new(struct fold *fold, struct call *call)
{
    uint64_t last_head = fold->head;
    struct pass pass = pass_for_unread(fold, false);
    if (pass.count == 0) {
        return TALLY_OK;
    }
    tally_status status = pass_begin(fold, &pass, (tally_read_options){.after = last_head}, call);
    bool same_log = fold->head >= last_head;
    for (size_t i = 0; i < pass.count; i++) {
        same_log = same_log && pass.members[i]->covers.erasures == pass.cursor.erasures;
    }
    if (!same_log) {
        buffer_free(&fold->kept);
        fold->keeps = false;
    }
    bool replays = false;
    for (size_t i = 0; i < pass.count && same_log && status == TALLY_OK; i++) {
        status = take_up(fold, pass.members[i], &replays, call);
    }
    if (status == TALLY_OK && replays) {
        status = replay_kept(fold, call);
    }
    status = pass_end(fold, &pass, status, call);
    for (size_t i = 0; i < pass.count; i++) {
        pass.members[i]->stage = pass.members[i]->stage == FOLDING ? DONE : UNREAD;
    }
    return status;
}

/* ---- Going on from snapshots, or from the start ---- */

static uint64_t start_of(const struct folding *folding)
{
    return GREATER(folding->snapshot.covers.head, 1) - 1;
}

/* Projections share a read if they start at one position, or have little below their starts. */
static uint64_t group_of(const struct folding *folding)
{
    return folding->snapshot.covers.weight > LIGHT_WEIGHT ? start_of(folding) : 0;
}

static int compare_groups(const void *left, const void *right)
{
    const struct folding *one = *(struct folding *const *)left;
    const struct folding *other = *(struct folding *const *)right;
    if (group_of(one) != group_of(other)) {
        return group_of(one) < group_of(other) ? -1 : 1;
    }
    return (one > other) - (one < other);
}

static tally_status read_group(struct fold *fold, struct pass *pass, struct call *call)
{
    uint64_t after = UINT64_MAX;
    for (size_t i = 0; i < pass->count; i++) {
        after = LESSER(after, start_of(pass->members[i]));
    }
    tally_status status = pass_begin(fold, pass, (tally_read_options){.after = after}, call);
    for (size_t i = 0; i < pass->count && status == TALLY_OK; i++) {
        struct folding *member = pass->members[i];
        if (member->snapshot.covers.head == 0) {
            folding_reset(member, pass->cursor.erasures);
        } else if (member->snapshot.covers.erasures == pass->cursor.erasures) {
            member->stage = VERIFYING;
        }
    }
    status = pass_end(fold, pass, status, call);
    finish_members(pass);
    return status;
}

static tally_status read_unread(struct fold *fold, struct call *call)
{
    struct pass all = pass_for_unread(fold, false);
    if (all.count > 1) {
        qsort(all.members, all.count, sizeof(struct folding *), compare_groups);
    }
    tally_status status = TALLY_OK;
    for (size_t first = 0; first < all.count && status == TALLY_OK;) {
        struct pass pass = {.members = all.members + first, .count = 1};
        while (first + pass.count < all.count &&
               group_of(pass.members[pass.count]) == group_of(pass.members[0])) {
            pass.count++;
        }
        first += pass.count;
        status = read_group(fold, &pass, call);
    }
    return status;
}

/* ---- The newest events ---- */

/* Reads back as many events as there are members without one, until each has one or none is left.
 */
static tally_status read_newest(struct fold *fold, struct folding **members, size_t count,
                                struct call *call)
{
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < count; i++) {
        members[i]->stage = FOLDING;
    }
    for (uint64_t before = 0; count > 0 && status == TALLY_OK;) {
        struct pass pass = {.members = members, .count = count};
        tally_read_options options = {.before = before, .limit = count, .backwards = true};
        status = pass_end(fold, &pass, pass_begin(fold, &pass, options, call), call);
        before = pass.position;
        count = 0;
        for (size_t i = 0; i < pass.count; i++) {
            members[i]->stage = pass.events < pass.count ? DONE : members[i]->stage;
            if (members[i]->stage == FOLDING) {
                members[count++] = members[i];
            }
        }
    }
    return status;
}

static tally_status read_latest(struct fold *fold, struct call *call)
{
    struct pass all = pass_for_unread(fold, true);
    for (size_t i = 0; i < all.count; i++) {
        folding_reset(all.members[i], 0);
        all.members[i]->stage = UNREAD;
    }
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < all.count && status == TALLY_OK; i += LATEST_TOGETHER) {
        status = read_newest(fold, all.members + i, LESSER(all.count - i, LATEST_TOGETHER), call);
    }
    return status;
}

/* ---- A run ---- */

/* This comes before the head is fixed, or a snapshot might lie above it. */
static tally_status find_snapshots(struct fold *fold, struct call *call)
{
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < fold->count && status == TALLY_OK; i++) {
        struct folding *folding = &fold->foldings[i];
        if (folding->options.snapshot != NULL) {
            status = snapshot_find(fold->store, &folding->id, &folding->snapshot, call);
        }
    }
    return status;
}

tally_status fold_run(struct fold *fold, struct call *call)
{
    fold->head_is_fixed = false;
    for (size_t i = 0; i < fold->count; i++) {
        fold->foldings[i].stage = UNREAD;
    }
    tally_status status = fold->has_run ? read_what_is_new(fold, call) : find_snapshots(fold, call);
    fold->has_run = true;

    /* The second time is for those whose snapshots the first gave up. */
    for (int time = 0; time < 2 && status == TALLY_OK; time++) {
        status = read_unread(fold, call);
    }
    if (status == TALLY_OK) {
        status = read_latest(fold, call);
    }
    for (size_t i = 0; i < fold->count && status == TALLY_OK; i++) {
        assert(fold->foldings[i].stage == DONE);
        if (fold->foldings[i].options.snapshot != NULL) {
            status = folding_cache(&fold->foldings[i], fold->store, call);
        }
    }
    return status;
}

void fold_store_snapshots(struct fold *fold, struct call *call)
{
    bool works = true;
    for (size_t i = 0; i < fold->count && works; i++) {
        struct folding *folding = &fold->foldings[i];
        if (folding->options.snapshot != NULL && folding->stage == DONE) {
            works = snapshot_store_if_due(fold->store, &folding->id, &folding->snapshot, call);
        }
    }
}

void fold_end(struct fold *fold)
{
    for (size_t i = 0; i < fold->count; i++) {
        buffer_free(&fold->foldings[i].snapshot.state);
    }
    buffer_free(&fold->kept);
    arena_free(&fold->arena);
}

tally_status tally_fold(tally_store *store, const tally_projection *projections,
                        const tally_projection_options *options, size_t count, uint64_t *head,
                        tally_call *caller)
{
    struct call call;
    struct fold fold = {0};
    tally_status status = store_enter(store, &call, caller);
    if (status == TALLY_OK) {
        status =
            fold_begin(&fold, store, &(struct fold_request){projections, options, count}, &call);
    }
    if (status == TALLY_OK) {
        status = fold_run(&fold, &call);
    }
    if (status == TALLY_OK) {
        fold_store_snapshots(&fold, &call);
    }
    if (status == TALLY_OK && head != NULL) {
        *head = fold.head;
    }
    fold_end(&fold);
    return store_leave(&call, status, caller);
}
