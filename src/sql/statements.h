/* The statements that the engine runs on its own tables. Parameters and results are binary. */
#ifndef TALLY_SQL_STATEMENTS_H
#define TALLY_SQL_STATEMENTS_H

enum sql_statement {
    SQL_TEXT, /* none of these: the step brings its own text */

    SQL_GET_TIP,
    SQL_LOCK_TIP,
    SQL_SET_TIP,
    SQL_SET_TIP_AND_NOTIFY, /* PostgreSQL only */

    SQL_ADD_CHUNKS,
    SQL_CHUNKS_FORWARDS,
    SQL_CHUNKS_BACKWARDS,
    SQL_PICK_CHUNKS_FORWARDS,
    SQL_PICK_CHUNKS_BACKWARDS,

    SQL_ADD_POSTINGS,
    SQL_POSTINGS_FORWARDS,
    SQL_POSTINGS_BACKWARDS,
    SQL_GLANCE_FORWARDS,
    SQL_GLANCE_BACKWARDS,
    SQL_ALL_POSTINGS,

    /* In pairs: add an enum cell_kind to the first. */
    SQL_GET_COUNTER,
    SQL_GET_CHECKPOINT,
    SQL_LIST_COUNTERS,
    SQL_LIST_CHECKPOINTS,
    SQL_SET_COUNTER,
    SQL_SET_CHECKPOINT,
    SQL_RESTORE_COUNTERS,
    SQL_RESTORE_CHECKPOINTS,

    SQL_ADD_TO_COUNTER,
    SQL_RAISE_CHECKPOINT,

    SQL_ANY_CELLS,
    SQL_DISCARD_CHUNKS,
    SQL_DISCARD_POSTINGS,
    SQL_DISCARD_COUNTERS,
    SQL_DISCARD_CHECKPOINTS,

    SQL_STATEMENT_COUNT
};

extern const char *const sql_statements[SQL_STATEMENT_COUNT];

#endif
