/* Reading and writing one lease or snapshot. A write locks its guard, then its entry, and then its
 * checkpoint. */
#include "engines/postgres/client/failure.h"
#include "engines/postgres/log.h"
#include "engines/postgres/postgres.h"
#include "engines/postgres/registers/counters.h"

#define DUPLICATE_KEY "23505"

static tally_status attempt_read(struct sql_connection *connection, void *context)
{
    struct entry_read *read = context;
    uint64_t format = atomic_load(&connection->server->format);
    tally_status status =
        read->with_checkpoint || format == 0 ? sql_current_format(connection, &format) : TALLY_OK;
    read->in_format_1 = format == 1;
    if (status != TALLY_OK || (read->in_format_1 && !read->with_checkpoint)) {
        return status;
    }
    struct sql_step step = {.statement = SQL_GET_CHECKPOINT, .values = {sql_text(read->name)}};
    if (!read->in_format_1) {
        step.statement = SQL_GET_ENTRY;
        step.values[1] = sql_number((uint64_t)entry_space(read->kind));
    }
    status = sql_run(connection, &step, 1);
    if (status != TALLY_OK || PQntuples(step.result) == 0) {
        return status == TALLY_OK ? sql_register_refuse(connection) : status;
    }
    read->checkpoint = read->with_checkpoint ? (int64_t)sql_number_at(step.result, 0, 0) : 0;
    if (read->in_format_1) {
        return TALLY_OK;
    }
    read->earliest_us = read->latest_us =
        (int64_t)sql_number_at(step.result, 0, 1) * MILLISECOND_US;
    read->found = !PQgetisnull(step.result, 0, 2);
    read->value = (int64_t)sql_number_at(step.result, 0, 2);
    read->detail = (int64_t)sql_number_at(step.result, 0, 3);
    struct slice bytes = sql_bytes_at(step.result, 0, 4);
    buffer_put(&read->bytes, bytes.bytes, bytes.size);
    return read->bytes.failed ? call_no_memory(connection->call) : TALLY_OK;
}

tally_status sql_entry_read(struct engine *engine, struct entry_read *read, struct call *call)
{
    return sql_pool_run(&sql_engine_of(engine)->pool, attempt_read, read, call);
}

struct writing {
    const struct entry_write *write;
    struct sql_value bytes; /* an array of one */
};

static struct sql_step entry_step(enum sql_statement statement, enum register_kind kind,
                                  const char *name)
{
    return (struct sql_step){.statement = statement,
                             .values = {sql_text(name), sql_number((uint64_t)entry_space(kind))}};
}

static bool adds(const struct entry_write *write)
{
    return !write->remove && write->expected != NULL && !write->expected->found;
}

/* Takes the statements that remove, add and replace an entry. */
static struct sql_step store_step(const struct writing *writing, enum sql_statement removal,
                                  enum sql_statement addition, enum sql_statement replacement)
{
    const struct entry_write *write = writing->write;
    if (write->remove) {
        return entry_step(removal, write->kind, write->name);
    }
    struct sql_step step =
        entry_step(adds(write) ? addition : replacement, write->kind, write->name);
    step.values[2] = sql_number((uint64_t)write->value);
    step.values[3] = sql_number((uint64_t)write->detail);
    step.values[4] = writing->bytes;
    return step;
}

static struct sql_step then_checkpoint_step(const struct register_change *change)
{
    if (change->verb == REGISTER_DELETE) {
        return (struct sql_step){.statement = SQL_THEN_DELETE_CHECKPOINT,
                                 .values = {sql_text(change->name)}};
    }
    return (struct sql_step){
        .statement =
            change->verb == REGISTER_RAISE ? SQL_THEN_RAISE_CHECKPOINT : SQL_THEN_SET_CHECKPOINT,
        .values = {sql_text(change->name), sql_number((uint64_t)change->operand)}};
}

/* The entries that must be there. */
struct requirements {
    size_t count;
    const char *names[2];
    struct entry_version versions[2];
};

static struct requirements requirements_of(const struct entry_write *write)
{
    struct requirements required = {0};
    if (write->guard != NULL) {
        required.names[required.count] = write->guard;
        required.versions[required.count++] = write->guard_version;
    }
    if (write->expected != NULL && write->expected->found) {
        required.names[required.count] = write->name;
        required.versions[required.count++] = *write->expected;
    }
    return required;
}

/* PostgreSQL gets it all in one message, so a holder that freezes keeps no row from its successor.
 */
static tally_status write_under_lock(struct sql_connection *connection,
                                     const struct writing *writing)
{
    const struct entry_write *write = writing->write;
    struct sql_step steps[SQL_MAX_STEPS] = {sql_brief_wait_step(connection)};
    size_t count = 1;
    if (write->checkpoint != NULL) {
        steps[count++] = (struct sql_step){.text = "LOCK _tally_checkpoints IN ROW EXCLUSIVE MODE"};
    }
    struct requirements required = requirements_of(write);
    const struct sql_step *checks = &steps[count];
    for (size_t i = 0; i < required.count; i++, count++) {
        steps[count] = entry_step(SQL_REQUIRE_ENTRY, write->kind, required.names[i]);
        steps[count].values[2] = sql_number((uint64_t)required.versions[i].value);
        steps[count].values[3] = sql_number((uint64_t)required.versions[i].detail);
    }
    const struct sql_step *store = &steps[count];
    steps[count++] =
        store_step(writing, SQL_THEN_DELETE_ENTRY, SQL_REQUIRE_NEW_ENTRY, SQL_THEN_PUT_ENTRY);
    if (write->checkpoint != NULL) {
        steps[count++] = then_checkpoint_step(write->checkpoint);
    }
    tally_status status = sql_commit(connection, steps, count);
    for (size_t i = 0; status == TALLY_OK && i < required.count + adds(write); i++) {
        status = PQntuples(checks[i].result) > 0 ? entry_fail_changed(write, connection->call)
                                                 : TALLY_OK;
    }
    return status == TALLY_OK && !write->remove && !adds(write) && PQntuples(store->result) == 0
               ? sql_register_refuse(connection)
               : status;
}

static tally_status write_on_snapshot(struct sql_connection *connection,
                                      const struct writing *writing)
{
    const struct entry_write *write = writing->write;
    struct requirements required = requirements_of(write);
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < required.count && status == TALLY_OK; i++) {
        struct sql_step lock = entry_step(SQL_LOCK_ENTRY, write->kind, required.names[i]);
        status = sql_run(connection, &lock, 1);
        struct entry_version actual = {.found = status == TALLY_OK && PQntuples(lock.result) > 0};
        if (actual.found) {
            actual.value = (int64_t)sql_number_at(lock.result, 0, 0);
            actual.detail = (int64_t)sql_number_at(lock.result, 0, 1);
        }
        if (status == TALLY_OK && !entry_version_equals(actual, required.versions[i])) {
            return entry_fail_changed(write, connection->call);
        }
    }
    struct sql_step steps[2] = {
        store_step(writing, SQL_DELETE_ENTRY, SQL_ADD_ENTRY, SQL_PUT_ENTRY)};
    status = status == TALLY_OK ? sql_run(connection, steps, 1) : status;
    if (status != TALLY_OK || write->checkpoint == NULL) {
        return status == TALLY_OK ? sql_commit(connection, steps, 0) : status;
    }
    if (write->checkpoint->verb == REGISTER_DELETE) {
        steps[0] = (struct sql_step){.statement = SQL_DELETE_CHECKPOINT,
                                     .values = {sql_text(write->checkpoint->name)}};
        return sql_commit(connection, steps, 1);
    }
    status = sql_register_change_within(connection, write->checkpoint, &(int64_t){0});
    return status == TALLY_OK ? sql_commit(connection, steps, 0) : status;
}

static tally_status attempt_write(struct sql_connection *connection, void *context)
{
    const struct writing *writing = context;
    struct sql_step steps[2] = {sql_begin_step(connection)};
    struct sql_head_row head_row;
    tally_status status = sql_head_row_require_no_import(
        sql_head_row_get_after(connection, steps, 1, &head_row), &head_row, connection->call);
    if (status == TALLY_OK) {
        status = sql_require_format_2(connection, entry_noun(writing->write->kind));
    }
    if (status != TALLY_OK) {
        return status;
    }
    status = connection->server->config.dsql_rules ? write_on_snapshot(connection, writing)
                                                   : write_under_lock(connection, writing);
    if (status != TALLY_OK && status != TALLY_OUTCOME_UNKNOWN &&
        sql_state_in(connection, DUPLICATE_KEY)) {
        connection->transient = false;
        return entry_fail_changed(writing->write, connection->call);
    }
    return status;
}

tally_status sql_entry_write(struct engine *engine, const struct entry_write *write,
                             struct call *call)
{
    struct sql_array bytes = {0};
    sql_array_add(&bytes, write->bytes);
    struct writing writing = {.write = write, .bytes = sql_array_value(&bytes, SQL_BYTEA)};
    writing.bytes.payload = true;
    tally_status status = sql_pool_run(&sql_engine_of(engine)->pool, attempt_write, &writing, call);
    sql_array_free(&bytes);
    return status;
}
