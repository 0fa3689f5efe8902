/* The statements that the engine runs on its own tables. */
#ifndef TALLY_ENGINES_POSTGRES_CLIENT_STATEMENTS_H
#define TALLY_ENGINES_POSTGRES_CLIENT_STATEMENTS_H

/* Where an upload's temporary tables have "_tally_" in the names of the log's. */
#define SQL_UPLOADED "pg_temp._tally_uploaded_"

/* A statement that has waited this long for a lock gives up its place and is tried again. So of any
 * number of stopped clients, none is left in the queue to be handed the lock. */
#define SQL_LOCK_WAIT_MS "1000"

/* Where SQL_SET_PAYLOAD leaves its value, until the transaction ends. */
#define SQL_PAYLOAD "'tally.payload'"

/* A select list. Even a user's transaction is durable, and is read as Tally's parser reads it. */
#define SQL_USERS_SETTINGS                                                                         \
    "set_config('standard_conforming_strings', 'on', true), set_config('synchronous_commit',"      \
    " coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on'), true)"

enum sql_statement {
    SQL_TEXT, /* none of these: the step brings its own text */

    /* PostgreSQL only. */
    SQL_SETTINGS,
    SQL_SCRIPT_SETTINGS,
    SQL_EMULATION_SETTINGS,
    SQL_SET_PAYLOAD,
    SQL_LIMIT_STALL,
    SQL_LIMIT_WAIT,
    SQL_END_STALLED,
    SQL_AWAIT_TURN,
    SQL_EXTEND_TURN,
    SQL_APPEND,
    SQL_ADD_UPLOADED_SUMS,
    SQL_APPEND_UPLOADED,
    SQL_SET_HEAD_ROW_AND_NOTIFY,

    /* From here on, DSQL runs them too. */
    SQL_GET_HEAD_ROW,
    SQL_LOCK_HEAD_ROW,
    SQL_GET_HEAD_ROW_2, /* with the columns of format 2 */
    SQL_LOCK_HEAD_ROW_2,
    SQL_SET_HEAD_ROW,
    SQL_TOUCH_EMPTY_HEAD_ROW,

    SQL_TAKE_LEASE,
    SQL_RENEW_LEASE,
    SQL_PUBLISH,
    SQL_REVOKE_LEASE,
    SQL_NEXT_CHUNK,
    SQL_REMOVE_CHUNKS,
    SQL_REMOVE_POSTINGS,

    SQL_COUNT_ERASURE,
    SQL_REPLACE_CHUNKS,

    SQL_ADD_CHUNKS,
    SQL_CHUNKS_FORWARDS,
    SQL_CHUNKS_BACKWARDS,
    SQL_PICK_CHUNKS_FORWARDS,
    SQL_PICK_CHUNKS_BACKWARDS,

    SQL_ADD_POSTINGS,
    SQL_PREFILTER,
    SQL_POSTINGS_FORWARDS,
    SQL_POSTINGS_BACKWARDS,
    SQL_PREFETCH_FORWARDS,
    SQL_PREFETCH_BACKWARDS,
    SQL_ALL_POSTINGS,

    /* In pairs: add an enum register_kind to the first. */
    SQL_GET_COUNTER,
    SQL_GET_CHECKPOINT,
    SQL_LOCK_COUNTER,
    SQL_LOCK_CHECKPOINT,
    SQL_DELETE_COUNTER,
    SQL_DELETE_CHECKPOINT,
    SQL_SET_COUNTER,
    SQL_SET_CHECKPOINT,
    SQL_RESTORE_COUNTERS,
    SQL_RESTORE_CHECKPOINTS,
    SQL_RESTORE_KEYS, /* the third of its kind, as in the next two groups */
    SQL_REPLACE_COUNTERS,
    SQL_REPLACE_CHECKPOINTS,
    SQL_REPLACE_ENTRIES,
    SQL_REMOVE_COUNTERS,
    SQL_REMOVE_CHECKPOINTS,
    SQL_REMOVE_KEYS,

    SQL_ADD_TO_COUNTER,
    SQL_RAISE_CHECKPOINT,
    SQL_ADD_WITHIN_BOUNDS,

    /* Format 2 only, as are SQL_RESTORE_KEYS and SQL_DISCARD_ENTRIES. */
    SQL_GET_KEY,
    SQL_ADD_KEY,
    SQL_ADD_WITH_KEY, /* PostgreSQL only */
    SQL_DELETE_KEYS,
    SQL_ANY_KEYS,
    SQL_GET_ENTRY,
    SQL_LOCK_ENTRY,
    SQL_ADD_ENTRY,
    SQL_PUT_ENTRY,
    SQL_DELETE_ENTRY,

    /* PostgreSQL only. The first two give a row if the entry is not as expected, and then the
     * others do nothing for the rest of the transaction. */
    SQL_REQUIRE_ENTRY,
    SQL_REQUIRE_NEW_ENTRY, /* and add it */
    SQL_THEN_PUT_ENTRY,
    SQL_THEN_DELETE_ENTRY,
    SQL_THEN_RAISE_CHECKPOINT,
    SQL_THEN_SET_CHECKPOINT,
    SQL_THEN_DELETE_CHECKPOINT,

    SQL_ANY_REGISTERS,
    SQL_DISCARD_CHUNKS,
    SQL_DISCARD_POSTINGS,
    SQL_DISCARD_COUNTERS,
    SQL_DISCARD_CHECKPOINTS,
    SQL_DISCARD_ENTRIES,

    SQL_STATEMENT_COUNT
};

extern const char *const sql_statements[SQL_STATEMENT_COUNT];

#endif
