/* What the fault tests share: a store, its ledger, and the things done to them. */
#ifndef TALLY_TEST_FAULTS_SCENE_H
#define TALLY_TEST_FAULTS_SCENE_H

#include "faults/ledger.h"
#include "support/files.h"

/* Two bulk steps of this size make the engine index its tail. */
#define INDEXED_BULK_EVENTS 4200

/* The steps of this many writers, with bulk steps of one event, bring on a checkpoint. */
#define CHECKPOINT_WRITERS 4

#define assert_sound(finding) assert_string_equal(finding, "")

tally_store *scene_open(const char *path);

/* The id of the newest index run. Merges make it exceed the number of runs. */
int64_t scene_newest_run(const char *path);

/* Takes a writer's first `count` steps, which must succeed. */
void scene_write(struct ledger *ledger, tally_store *store, size_t writer, size_t count);

tally_status scene_export(tally_store *store, struct buffer *backup, tally_call *call);
tally_status scene_import(tally_store *store, struct slice backup, tally_call *call);

/* An export of a writer's first `count` steps. */
struct buffer scene_backup(struct ledger *ledger, size_t count);

/* As ledger_audit_path, for a store whose import may have been interrupted. Unless that import was
 * `acknowledged`, the store may also be empty or not ready, and must then take the import again. */
const char *scene_audit_import(const struct ledger *ledger, const char *path, struct slice backup,
                               bool acknowledged);

/* Sweeps visit every `stride`th point, or every point if TALLY_SWEEP=full. */
size_t sweep_stride(size_t stride);
bool sweep_is_full(void);

#endif
