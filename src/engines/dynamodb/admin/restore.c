/* Imports. Their events need no record: they have a generation of their own, and nobody reads it
 * until the fence is lifted. A continuation's are in the store's generation: see continuation.c. */
#include <stdlib.h>

#include "engines/dynamodb/admin/continuation.h"
#include "engines/dynamodb/client/grace.h"
#include "engines/dynamodb/format/gap_item.h"
#include "engines/dynamodb/sequencer/sequence.h"
#include "engines/dynamodb/write/manifest.h"
#include "format/version.h"

struct importing {
    struct restore restore;
    struct import_fence fence;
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
    manifest_owner_vector owners = {0};
    tally_status status = manifest_find_owners(db, &owners, call);
    if (status == TALLY_OK && owners.count > 0) {
        status = manifest_clean_up_imports(db, &owners, &(tally_recovery){0}, call);
    }
    vector_free(&owners);
    return status;
}

/* A client may have made its first register just before the fence: see rule_out_import in change.c.
 */
static tally_status refuse_late_registers(struct import_fence *fence, struct call *call)
{
    tally_status status = import_fence_refuse_registers(fence, call);
    if (status != TALLY_OK) {
        struct grace grace;
        grace_begin(&grace, call, call->timeout_us);
        import_fence_abandon(fence, &grace.call);
        grace_end(&grace, TALLY_OK, call);
    }
    return status;
}

static tally_status begin(struct importing *importing, struct call *call)
{
    struct import_fence *fence = &importing->fence;
    struct sequencer_state sequencer;
    tally_status status = sequence_read(fence->db, &sequencer, call);
    if (status == TALLY_OK && sequencer_is_continuing(&sequencer)) {
        return engine_refuse_unfinished_continuation(call);
    }
    if (status != TALLY_OK || sequencer.value > 0) {
        return status != TALLY_OK ? status : engine_refuse_not_empty(call);
    }
    importing->restore.replaced = sequencer.importer != 0;
    importing->restore.format = atomic_load(&fence->db->format);
    fence->changes = sequencer.fence_changes;
    fence->id = sequencer.importer;
    fence->generation = sequencer.generation;
    status = fence->id != 0 ? import_fence_discard_registers(fence, call)
                            : import_fence_refuse_registers(fence, call);
    if (status == TALLY_OK) {
        status = import_fence_renew(fence, false, call);
    }
    if (status == TALLY_OK && !importing->restore.replaced) {
        status = refuse_late_registers(fence, call);
    }
    return status == TALLY_OK ? clean_up_imports(fence->db, call) : status;
}

tally_status dynamodb_restore_begin(struct engine *engine, struct restore **restore,
                                    struct call *call)
{
    struct importing *importing = calloc(1, sizeof *importing);
    if (importing == NULL) {
        return call_no_memory(call);
    }
    *importing =
        (struct importing){.restore = {.engine = engine}, .fence = {.db = dynamodb_of(engine)}};
    tally_status status = begin(importing, call);
    if (status != TALLY_OK) {
        free(importing);
        return status;
    }
    importing->manifest = (struct manifest){.owner = importing->fence.id, .of_import = true};
    *restore = &importing->restore;
    return TALLY_OK;
}

tally_status dynamodb_restore_continue(struct engine *engine, uint64_t after,
                                       struct restore **restore, struct call *call)
{
    struct importing *importing = calloc(1, sizeof *importing);
    if (importing == NULL) {
        return call_no_memory(call);
    }
    *importing = (struct importing){.restore = {.engine = engine, .format = FORMAT_NEWEST},
                                    .fence = {.db = dynamodb_of(engine)},
                                    .last = after};
    tally_status status =
        continuation_begin(&importing->fence, after, &importing->restore.replaced, call);
    importing->restore.keeps_fence = importing->restore.replaced;
    importing->manifest = (struct manifest){.owner = importing->fence.id, .of_import = true};
    if (status == TALLY_OK) {
        *restore = &importing->restore;
    } else if (importing->fence.id != 0) {
        dynamodb_restore_close(&importing->restore, call);
    } else {
        free(importing);
    }
    return status;
}

tally_status dynamodb_restore_list(struct restore *restore, const struct register_range *range,
                                   struct register_page *page, struct call *call)
{
    return dynamodb_register_page(importing_of(restore)->fence.db, range, false, page, call);
}

tally_status dynamodb_restore_remove(struct restore *restore, enum register_kind kind,
                                     const struct register_page *page, struct call *call)
{
    return import_fence_remove_registers(&importing_of(restore)->fence, kind, page, call);
}

/* Moves on to `position`, noting the gap before it if that is long. */
static tally_status advance(struct importing *importing, struct layout *layout, uint64_t position,
                            struct call *call)
{
    bool fine = gap_item_add(layout, (struct gap){importing->last + 1, position - 1});
    importing->last = position;
    return fine ? TALLY_OK : call_no_memory(call);
}

static tally_status write_layout(struct importing *importing, const struct layout *layout,
                                 struct call *call)
{
    if (importing->fence.continues) {
        return continuation_write_layout(&importing->fence, &importing->manifest, layout, call);
    }
    tally_status status = import_fence_verify(&importing->fence, call);
    return status == TALLY_OK
               ? manifest_write_layout(importing->fence.db, &importing->manifest, layout, call)
               : status;
}

tally_status dynamodb_restore_records(struct restore *restore, const struct batch *batch,
                                      const uint64_t *positions, struct call *call)
{
    struct importing *importing = importing_of(restore);
    struct layout layout = {.generation = importing->fence.generation,
                            .format = restore->format,
                            .positions = positions};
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

tally_status dynamodb_restore_registers(struct restore *restore, enum register_kind kind,
                                        const struct register_page *page, struct call *call)
{
    return import_fence_write_registers(&importing_of(restore)->fence, kind, page, call);
}

tally_status dynamodb_restore_commit(struct restore *restore, uint64_t head, struct call *call)
{
    struct importing *importing = importing_of(restore);
    struct layout layout = {.generation = importing->fence.generation, .format = restore->format};
    tally_status status = advance(importing, &layout, head + 1, call);
    if (status == TALLY_OK && layout.items.count > 0) {
        status = write_layout(importing, &layout, call);
    }
    layout_free(&layout);
    if (status != TALLY_OK) {
        return status;
    }
    struct grace grace;
    grace_begin(&grace, call, call->timeout_us);
    importing->may_have_committed = true;
    status = importing->fence.continues ? continuation_commit(&importing->fence, head, &grace.call)
                                        : import_fence_commit(&importing->fence, head, &grace.call);
    return grace_end(&grace, status, call);
}

/* A commit that may still land must find its registers, so after one was sent the fence stays. */
void dynamodb_restore_close(struct restore *restore, struct call *call)
{
    struct importing *importing = importing_of(restore);
    struct grace grace;
    grace_begin(&grace, call, call->timeout_us);
    if (importing->fence.continues) {
        if (!restore->keeps_fence) {
            continuation_abandon(&importing->fence, &grace.call);
        }
    } else if (!importing->may_have_committed &&
               import_fence_discard_registers(&importing->fence, &grace.call) == TALLY_OK) {
        if (restore->replaced) {
            import_fence_renew(&importing->fence, false, &grace.call);
        } else {
            import_fence_abandon(&importing->fence, &grace.call);
        }
    }
    clean_up_imports(importing->fence.db, &grace.call);
    grace_end(&grace, TALLY_OK, call);
    free(importing);
}
