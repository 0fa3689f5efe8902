#include "faults/scene.h"

#include <stdlib.h>

tally_store *scene_open(const char *path)
{
    tally_call call = TALLY_CALL();
    tally_store *store = NULL;
    assert_ok(tally_open(path, NULL, &store, &call), call);
    return store;
}

int64_t scene_newest_run(const char *path)
{
    return store_sql(path, "SELECT max(id) FROM runs");
}

void scene_write(struct ledger *ledger, tally_store *store, size_t writer, size_t count)
{
    tally_call call = TALLY_CALL();
    for (size_t step = 0; step < count; step++) {
        assert_ok(ledger_step(ledger, store, writer, step, &call), call);
    }
}

tally_status scene_export(tally_store *store, struct buffer *backup, tally_call *call)
{
    buffer_clear(backup);
    return tally_export(store, test_write_to_buffer, backup, NULL, call);
}

tally_status scene_import(tally_store *store, struct slice backup, tally_call *call)
{
    struct decoder rest = decoder_of(backup);
    return tally_import(store, test_read_from_decoder, &rest, NULL, call);
}

struct buffer scene_backup(struct ledger *ledger, size_t count)
{
    tally_call call = TALLY_CALL();
    tally_store *store = scene_open("memory:");
    scene_write(ledger, store, 0, count);
    struct buffer backup = {0};
    assert_ok(scene_export(store, &backup, &call), call);
    tally_close(store);
    return backup;
}

const char *scene_audit_import(const struct ledger *ledger, const char *path, struct slice backup,
                               bool acknowledged)
{
    tally_store *store = NULL;
    uint64_t head = 0;
    if (!acknowledged && tally_open(path, NULL, &store, NULL) == TALLY_OK &&
        (tally_head(store, &head, NULL) == TALLY_NOT_READY || head == 0)) {
        acknowledged = scene_import(store, backup, NULL) == TALLY_OK;
        tally_close(store);
        return acknowledged ? ledger_audit_path(ledger, path) : "the import cannot be run again";
    }
    tally_close(store);
    return ledger_audit_path(ledger, path);
}

bool sweep_is_full(void)
{
    const char *sweep = getenv("TALLY_SWEEP");
    return sweep != NULL && strcmp(sweep, "full") == 0;
}

size_t sweep_stride(size_t stride)
{
    return sweep_is_full() ? 1 : stride;
}
