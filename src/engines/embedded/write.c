/* Committing a group: appends and register changes, in one SQLite transaction with one sync. */
#include "engines/embedded/conditions.h"
#include "engines/embedded/embedded.h"
#include "engines/embedded/log/entries.h"
#include "engines/embedded/log/registers.h"

/* Bounds on what one commit takes on, so that its first callers are not kept waiting. */
#define GROUP_MOST_WRITES 1024
#define GROUP_MOST_BYTES (8 * MIB)

void embedded_return_writer(struct embedded *embedded, struct connection *connection)
{
    wal_checkpoint_if_due(&embedded->wal, &connection->db);
    pool_return(&embedded->writer, connection);
}

tally_status embedded_prepare(struct engine *engine, struct write *write)
{
    return write->deferred ? embedded_presearch(engine, write) : TALLY_OK;
}

static tally_status add_append(struct connection *connection, struct write *write)
{
    struct locked_finder locked = locked_finder_of(connection, write);
    struct placement placement = {.head = connection->log.head, .earlier_stored = true};
    const struct batch *batch = NULL;
    tally_status status = write_next_batch(write, &batch, write->call);
    while (status == TALLY_OK && batch != NULL) {
        placement.first = connection->log.head + 1;
        status = conditions_check(&locked.finder, write, batch, placement);
        for (size_t i = 0; i < batch->record_count && status == TALLY_OK; i++) {
            status = connection_add(connection, &batch->records[i]);
        }
        status = status == TALLY_OK ? write_next_batch(write, &batch, write->call) : status;
    }
    assert(status != TALLY_OK || write->outcome.last == connection->log.head);
    return status;
}

/* Whether the write was turned down before it wrote anything, as opposed to failing. */
static bool was_refused(const struct write *write)
{
    tally_status status = write->status;
    return write->deferred || status == TALLY_CONFLICT || status == TALLY_INVALID ||
           status == TALLY_OVERFLOW || status == TALLY_NOT_READY;
}

/* Invariants:
 *
 * 1. Members are taken only under the write lock, so none of them waits for another process.
 * 2. Each member is written before the next is checked, so the finder sees its neighbours.
 * 3. What commits holds each member wholly or not at all. One that fails, or a stream that is
 *    refused after its first batch, rolls the transaction back. */
tally_status embedded_commit(struct engine *engine, struct commit_group *group)
{
    struct embedded *embedded = embedded_of(engine);
    struct connection *connection;
    tally_status status = embedded_take_writer(embedded, &connection, &group->call);
    if (connection == NULL) {
        return status;
    }
    status = connection_begin(connection, true);
    assert(group->count == 1); /* 1 */

    uint64_t head = connection->log.head;
    for (struct write *write = group->first; write != NULL && status == TALLY_OK;) {
        assert(connection->log.head == head); /* 2, 3 */
        connection->db.call = write->call;
        write->status = write->change == NULL
                            ? add_append(connection, write)
                            : registers_change(&connection->db, write->change, &write->value);
        connection->db.call = &group->call;
        if (write->status == TALLY_OK) {
            head = write->change == NULL ? write->outcome.last : head;
        } else if (!was_refused(write) || connection->log.head != head) {
            write->done = !write->deferred;
            status = call_fail(&group->call, write->status, "%s", write->call->message);
        }
        bool full = group->count == GROUP_MOST_WRITES || group->record_bytes >= GROUP_MOST_BYTES;
        write = status != TALLY_OK || full ? NULL : commit_take(group, NULL, NULL);
    }

    bool commits = status == TALLY_OK;
    status = connection_end(connection, status);
    if (commits && status == TALLY_IO) {
        commit_fail_all(group, status);
    }
    embedded_return_writer(embedded, connection);
    return status;
}

tally_status embedded_entry_write(struct engine *engine, const struct entry_write *write,
                                  struct call *call)
{
    struct embedded *embedded = embedded_of(engine);
    struct connection *connection;
    tally_status status = embedded_take_writer(embedded, &connection, call);
    if (connection == NULL) {
        return status;
    }
    status = connection_begin(connection, true);
    if (status == TALLY_OK) {
        status = entries_write(&connection->db, write);
    }
    status = connection_end(connection, status);
    embedded_return_writer(embedded, connection);
    return status;
}
