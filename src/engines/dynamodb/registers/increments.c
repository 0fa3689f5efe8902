/* Increments of one counter that wait in a handle are applied as one change. That takes a hot
 * counter past the 1,000 writes a second of its item. */
#include <stdlib.h>

#include "core/commit.h"
#include "engines/dynamodb/registers/change.h"

/* A change that is interrupted in doubt goes on under the same id, so that it counts only once. */
tally_status dynamodb_commit_increments(struct dynamodb *db, struct commit_group *group)
{
    if (group->unfinished == NULL) {
        group->unfinished = malloc(sizeof(struct changing));
        if (group->unfinished == NULL) {
            return call_no_memory(&group->call);
        }
        struct register_change merged = commit_merge(group);
        *(struct changing *)group->unfinished = dynamodb_change_start(db, &merged);
    }
    struct changing *changing = group->unfinished;
    changing->change.name = group->first->change->name; /* the first leader's may be gone */

    tally_status status = dynamodb_change_continue(changing, &group->call);
    if (status == TALLY_OK) {
        commit_set_values(group, changing->result);
    }
    bool interrupted = status == TALLY_CANCELLED;
    status = dynamodb_change_status(changing, status, &group->call);
    if (!interrupted) {
        free(group->unfinished);
        group->unfinished = NULL;
    }
    return status;
}
