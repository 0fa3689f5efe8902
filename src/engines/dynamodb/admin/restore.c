/* Imports. Their events need no record: they have a generation of their own, and nobody reads it
 * until the mark is lifted. */
#include <stdlib.h>

#include "engines/dynamodb/admin/import_fence.h"
#include "engines/dynamodb/client/grace.h"
#include "engines/dynamodb/read/buckets.h"
#include "engines/dynamodb/write/manifest.h"

struct importing {
    struct restore restore;
    struct mark mark;
    struct manifest manifest;
    uint64_t last; /* of the records so far */
    bool may_have_committed;
};

static struct importing *importing_of(struct restore *restore)
{
    return CONTAINER_OF(restore, struct importing, restore);
}

static tally_status clean_up_imports(struct dynamodb *db, struct call *call)
{
    struct buffer owners = {0};
    tally_status status = manifest_find_owners(db, &owners, call);
    if (status == TALLY_OK && owners.size > 0) {
        status = manifest_clean_up_imports(db, &owners, &(tally_recovery){0}, call);
    }
    buffer_free(&owners);
    return status;
}

/* A client may have made its first cell just before the mark: see rule_out_import in change.c. */
static tally_status refuse_late_cells(struct mark *mark, struct call *call)
{
    tally_status status = mark_refuse_cells(mark, call);
    if (status != TALLY_OK) {
        struct aside aside;
        aside_begin(&aside, call, call->timeout_us);
        mark_abandon(mark, &aside.call);
        aside_end(&aside, TALLY_OK, call);
    }
    return status;
}

static tally_status begin(struct importing *importing, struct call *call)
{
    struct mark *mark = &importing->mark;
    struct snapshot snapshot;
    tally_status status = sequence_look(mark->db, &snapshot, call);
    if (status != TALLY_OK || snapshot.value > 0) {
        return status != TALLY_OK ? status : engine_refuse_not_empty(call);
    }
    importing->restore.replaced = snapshot.importer != 0;
    mark->id = snapshot.importer;
    mark->generation = snapshot.generation;
    status = mark->id != 0 ? mark_discard_cells(mark, call) : mark_refuse_cells(mark, call);
    if (status == TALLY_OK) {
        status = mark_renew(mark, false, call);
    }
    if (status == TALLY_OK && !importing->restore.replaced) {
        status = refuse_late_cells(mark, call);
    }
    return status == TALLY_OK ? clean_up_imports(mark->db, call) : status;
}

tally_status dynamodb_restore_begin(struct engine *engine, struct restore **restore,
                                    struct call *call)
{
    struct importing *importing = calloc(1, sizeof *importing);
    if (importing == NULL) {
        return call_no_memory(call);
    }
    *importing = (struct importing){{engine}, {dynamodb_of(engine)}};
    tally_status status = begin(importing, call);
    if (status != TALLY_OK) {
        free(importing);
        return status;
    }
    importing->manifest = (struct manifest){importing->mark.id, .of_import = true};
    *restore = &importing->restore;
    return TALLY_OK;
}

/* Moves on to `position`, noting the gap before it if that is long. */
static tally_status advance(struct importing *importing, struct layout *layout, uint64_t position,
                            struct call *call)
{
    struct buffer first = {0};
    bool fine = true;
    if (position - importing->last > SHORTEST_NOTED_GAP) {
        buffer_put_u64(&first, importing->last + 1);
        fine = layout_add(layout,
                          (struct address){ITEM_GAP, importing->mark.generation, 0, position - 1},
                          &first);
    }
    importing->last = position;
    buffer_free(&first);
    return fine ? TALLY_OK : call_no_memory(call);
}

static tally_status write_layout(struct importing *importing, const struct layout *layout,
                                 struct call *call)
{
    tally_status status = mark_verify(&importing->mark, call);
    return status == TALLY_OK
               ? manifest_write_layout(importing->mark.db, &importing->manifest, layout, call)
               : status;
}

tally_status dynamodb_restore_records(struct restore *restore, const struct batch *batch,
                                      const uint64_t *positions, struct call *call)
{
    struct importing *importing = importing_of(restore);
    struct layout layout = {importing->mark.generation, .positions = positions};
    tally_status status = layout_build(&layout, batch->records, batch->record_count, 0, call);
    for (size_t i = 0; i < batch->record_count && status == TALLY_OK; i++) {
        status = advance(importing, &layout, positions[i], call);
    }
    if (status == TALLY_OK) {
        status = write_layout(importing, &layout, call);
    }
    layout_free(&layout);
    return status;
}

tally_status dynamodb_restore_cells(struct restore *restore, enum cell_kind kind,
                                    const struct cell_page *page, struct call *call)
{
    return mark_write_cells(&importing_of(restore)->mark, kind, page, call);
}

tally_status dynamodb_restore_commit(struct restore *restore, uint64_t head, struct call *call)
{
    struct importing *importing = importing_of(restore);
    struct layout layout = {0};
    tally_status status = advance(importing, &layout, head + 1, call);
    if (status == TALLY_OK && layout.items.size > 0) {
        status = write_layout(importing, &layout, call);
    }
    layout_free(&layout);
    if (status != TALLY_OK) {
        return status;
    }
    struct aside aside;
    aside_begin(&aside, call, call->timeout_us);
    importing->may_have_committed = true;
    return aside_end(&aside, mark_commit(&importing->mark, head, &aside.call), call);
}

/* A commit that may still land must find its cells, so after one was sent the mark stays. */
void dynamodb_restore_close(struct restore *restore, struct call *call)
{
    struct importing *importing = importing_of(restore);
    struct aside aside;
    aside_begin(&aside, call, call->timeout_us);
    if (!importing->may_have_committed &&
        mark_discard_cells(&importing->mark, &aside.call) == TALLY_OK) {
        if (restore->replaced) {
            mark_renew(&importing->mark, false, &aside.call);
        } else {
            mark_abandon(&importing->mark, &aside.call);
        }
    }
    clean_up_imports(importing->mark.db, &aside.call);
    aside_end(&aside, TALLY_OK, call);
    free(importing);
}
