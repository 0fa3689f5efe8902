/* docs/sql-design.md describes the tables. */
#include "engines/postgres/client/statements.h"

#define COUNTERS "_blocks_counters"
#define CHECKPOINTS "_tally_checkpoints"
#define ENTRIES "_tally_entries"
#define FROM_HEAD_ROW " FROM _tally_log WHERE id = 1"

/* Rows may lie above the head, so a read backwards starts no higher. */
#define UP_TO_HEAD(position) "least(" position ", (SELECT head" FROM_HEAD_ROW "))"

/* Reads of chunks and postings give rows of (list, last, bytes), in any order. This adds the head
 * of the same snapshot as a `last`, or -1 during an import into an empty store. Its `list` is minus
 * the count of erasures. Format 1 lacks that column, and there the name means the 0 outside the
 * subquery. */
#define AND_HEAD_WITH(nulls)                                                                       \
    " UNION ALL SELECT h.* FROM (SELECT 0::bigint AS erasures) f, LATERAL (SELECT"                 \
    " -coalesce(erasures, 0), CASE WHEN import_id <= 0 THEN head ELSE -1 END, " nulls              \
        FROM_HEAD_ROW ") h"
#define AND_HEAD AND_HEAD_WITH("NULL::bytea")

/* The first $2 chunks that `test` keeps, but no more once they come to two megabytes. */
#define CHUNKS(test, order)                                                                        \
    "SELECT 1::bigint, last, bytes FROM (SELECT last, bytes,"                                      \
    " sum(octet_length(bytes)) OVER (ORDER BY last " order " ROWS UNBOUNDED PRECEDING) AS total"   \
    " FROM _tally_chunks WHERE " test " ORDER BY last " order " LIMIT $2::bigint) c"               \
    " WHERE total <= 2097152"

/* A row is filed under its last position, so the one that holds `position` is the next one up. */
#define CHUNK_OF(position) "(SELECT min(last) FROM _tally_chunks WHERE last >= " position ")"

/* Without an upper bound, PostgreSQL tests all the rest of the index's page for each lookup. */
#define NEAR_CHUNK_OF(position) CHUNK_OF(position " AND last < " position " + 32")
#define HOLDS_ANY                                                                                  \
    "last = ANY (ARRAY(SELECT coalesce(" NEAR_CHUNK_OF("p") ", " CHUNK_OF(                         \
        "p") ") FROM unnest($1::bigint[]) p))"

/* For each term of $1 and its bound in $2, the first $3 rows that `test` keeps. */
#define FROM_POSTINGS(test, order)                                                                 \
    " FROM unnest($1::bigint[], $2::bigint[]) WITH ORDINALITY p (term, bound, list),"              \
    " LATERAL (SELECT last, bytes FROM _tally_postings WHERE term = p.term AND " test              \
    " ORDER BY last " order " LIMIT $3::bigint) r"
#define FORWARDS FROM_POSTINGS("last > p.bound", "ASC")
#define POSTING_OF(position)                                                                       \
    "(SELECT min(last) FROM _tally_postings WHERE term = p.term AND last >= " position ")"
#define BACKWARDS                                                                                  \
    FROM_POSTINGS("last <= coalesce(" POSTING_OF(UP_TO_HEAD("p.bound")) ", p.bound)", "DESC")
#define POSTINGS(from) "SELECT p.list, r.last, r.bytes" from AND_HEAD

/* Two more columns have the chunk of each row's last position, unless that is a large one, or ends
 * $4 or more positions later. */
#define POSTINGS_AND_CHUNKS(from)                                                                  \
    "SELECT p.list, r.last, r.bytes, c.last, CASE WHEN octet_length(c.bytes) < 8192 THEN c.bytes " \
    "END" from " LEFT JOIN LATERAL (SELECT last, bytes FROM _tally_chunks WHERE last >= r.last "   \
    "AND last < r.last + $4::bigint"                                                               \
    " ORDER BY last LIMIT 1) c ON true" AND_HEAD_WITH("NULL::bytea, NULL::bigint, NULL::bytea")

#define SET_HEAD_ROW "UPDATE _tally_log SET head = $1::bigint, import_id = $2::bigint WHERE id = 1"

#define NOTIFY " RETURNING pg_notify('tally_' || tableoid, '')"

/* Whether the head may move from $1 to $2. By way of JSON, since format 1 lacks the column. */
#define HEAD_MAY_MOVE                                                                              \
    "head = $1::bigint AND import_id = 0 AND format <= 2 AND coalesce((to_jsonb(_tally_log) ->> "  \
    "'staged_from')::bigint, 0) NOT BETWEEN 1 AND $2::bigint"

#define NOW_MS "(extract(epoch FROM now()) * 1000)::bigint"
#define LEASE_FOR(ms) "stager_until_ms = " NOW_MS " + " ms "::text::bigint"
#define GET_HEAD_ROW_2                                                                             \
    "SELECT format, head, import_id, staged_from, stager_id, stager_until_ms - " NOW_MS            \
    ", erasures" FROM_HEAD_ROW

/* Without a schema, the role's own path: not one that another client left in a pooled session. */
#define SCRIPT_SETTINGS                                                                            \
    "SELECT set_config('search_path', nullif($1::text, ''), true),"                                \
    " set_config('idle_in_transaction_session_timeout', $2::text, true), " SQL_USERS_SETTINGS
#define AND_SET(name, value) ", set_config('" name "', '" value "', true)"
#define ENGINE_SETTINGS                                                                            \
    SCRIPT_SETTINGS AND_SET("lock_timeout", SQL_LOCK_WAIT_MS) AND_SET("jit", "off")

/* PostgreSQL has this setting from version 14. */
#define AND_NO_MEMOIZE                                                                             \
    ", CASE WHEN current_setting('enable_memoize', true) = 'on'"                                   \
    " THEN set_config('enable_memoize', 'off', true) END"
#define PLANNER_SETTINGS                                                                           \
    AND_SET("enable_seqscan", "off")                                                               \
    AND_SET("enable_bitmapscan", "off")                                                            \
    AND_SET("enable_sort", "off") AND_SET("plan_cache_mode", "force_generic_plan") AND_NO_MEMOIZE

/* A turn is an advisory lock on the log and a period of two seconds by the server's clock. */
#define TURN(ahead)                                                                                \
    "('_tally_log'::regclass::oid::int,"                                                           \
    " ((date_part('epoch', clock_timestamp()) / 2)::bigint % 2000000000)::int" ahead ")"

#define IF_READY FROM_HEAD_ROW " AND import_id = 0 AND format <= 2"
#define IS_READY "EXISTS (SELECT 1" IF_READY ")"

/* These give no row during an import, or in a newer format. */
#define GET_REGISTER(table)                                                                        \
    "SELECT coalesce((SELECT value FROM " table " WHERE name = $1::text), 0)" IF_READY
#define CHANGE_REGISTER_IF(table, value, test)                                                     \
    "INSERT INTO " table " AS c (name, value) SELECT $1::text, $2::bigint" IF_READY test           \
    " ON CONFLICT (name) DO UPDATE SET value = " value " RETURNING value"
#define CHANGE_REGISTER(table, value) CHANGE_REGISTER_IF(table, value, "")
#define RAISED "greatest(c.value, excluded.value)"

/* Adds $2 to a counter that is there, if its value is from $3 to $4. */
#define ADD_WITHIN_BOUNDS                                                                          \
    "UPDATE " COUNTERS " SET value = value + $2::bigint WHERE name = $1::text"                     \
    " AND value BETWEEN $3::bigint AND $4::bigint AND " IS_READY

/* Counters' keys are the entries of space 1. */
#define FROM_KEYS " FROM " ENTRIES " WHERE space = 1"
#define INSERT_KEYS "INSERT INTO " ENTRIES " (space, name, value, detail)"

/* Other entries have their name in $1, and their space in $2. */
#define IS_THE_ENTRY " space = $2::bigint::integer AND name = $1::text"
#define LOCK_ENTRY "SELECT value, detail FROM " ENTRIES " WHERE" IS_THE_ENTRY " FOR UPDATE"
#define ADD_ENTRY                                                                                  \
    "INSERT INTO " ENTRIES " (name, space, value, detail, bytes) SELECT $1::text,"                 \
    " $2::bigint::integer, $3::bigint, $4::bigint, ($5::bytea[])[1]" IF_READY
#define OR_REPLACE_ENTRY                                                                           \
    " ON CONFLICT (space, name) DO UPDATE SET value = excluded.value,"                             \
    " detail = excluded.detail, bytes = excluded.bytes RETURNING value"
#define DELETE_ENTRY "DELETE FROM " ENTRIES " WHERE" IS_THE_ENTRY

/* A setting carries a refusal to the statements that follow in the same message. An error would do
 * that too, but the server would log every lost race. */
#define REFUSE_UNLESS(rows)                                                                        \
    " SELECT set_config('tally.refused', 'yes', true) WHERE NOT EXISTS (SELECT 1 FROM " rows ")"
#define AND_NOT_REFUSED " AND current_setting('tally.refused', true) IS DISTINCT FROM 'yes'"

#define LOCK_REGISTER(table) "SELECT 1 FROM " table " WHERE name = $1::text FOR UPDATE"
#define DELETE_REGISTER(table) "DELETE FROM " table " WHERE name = $1::text AND " IS_READY

/* The table is empty and the names differ, so this spares the cost of ON CONFLICT. */
#define RESTORE_REGISTERS(table)                                                                   \
    "INSERT INTO " table " (name, value) SELECT * FROM unnest($1::text[], $2::bigint[])"

#define REPLACE_REGISTERS(table)                                                                   \
    RESTORE_REGISTERS(table) " ON CONFLICT (name) DO UPDATE SET value = excluded.value"
#define IS_NAMED " name = ANY ($1::text[])"

/* Ordered, so that the key is used. */
#define FIRST_NAME(from) "(SELECT min(name) FROM " from ")"

/* Deletes the first $1 rows. The planner expects few from an array, so it finds each by its key. */
#define UNNEST(column) "unnest(array_agg(" column "))"
#define DISCARD(table, key, unnested)                                                              \
    "DELETE FROM " table " WHERE (" key ") IN (SELECT " unnested " FROM (SELECT " key              \
    " FROM " table " ORDER BY " key " LIMIT $1::bigint) page)"

/* NOLINTBEGIN(bugprone-suspicious-missing-comma) */
const char *const sql_statements[SQL_STATEMENT_COUNT] = {
    /* Every statement walks a primary key, and a plan made while a table was small must not outlive
     * that. DSQL gets no such settings, so neither does PostgreSQL when it emulates DSQL. */
    [SQL_SETTINGS] = ENGINE_SETTINGS PLANNER_SETTINGS,
    [SQL_EMULATION_SETTINGS] = ENGINE_SETTINGS,
    [SQL_SCRIPT_SETTINGS] = SCRIPT_SETTINGS,

    /* A list with commas costs far less to write and to read than an array's own text. */
    [SQL_SET_PAYLOAD] = "SELECT set_config(" SQL_PAYLOAD
                        ", string_agg(E'\\\\x' || encode(b, 'hex'), ',' ORDER BY n), true) IS NULL"
                        " FROM unnest($1::bytea[]) WITH ORDINALITY p (b, n)",
    [SQL_LIMIT_STALL] = "SELECT set_config('idle_in_transaction_session_timeout', $1::text, true)",
    [SQL_LIMIT_WAIT] = "SELECT set_config('lock_timeout', $1::bigint::text, true)",

    /* Another program's COPY, or its slow reading of a result, waits for a client that is alive. */
    [SQL_END_STALLED] =
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE state = 'active'"
        " AND datname = current_database() AND wait_event IN ('ClientRead', 'ClientWrite')"
        " AND (application_name IN ('tally', current_setting('application_name'))"
        " OR wait_event = 'ClientRead' AND query NOT ILIKE '%copy%')"
        " AND query_start < clock_timestamp() - ($1::text || ' ms')::interval"
        " AND backend_xid IS NOT NULL AND pid IN (SELECT pid FROM pg_locks WHERE granted"
        " AND mode <> 'AccessShareLock' AND relation IN ('_tally_log'::regclass,"
        " '" COUNTERS "'::regclass, '" CHECKPOINTS "'::regclass))",

    [SQL_AWAIT_TURN] = "SELECT pg_advisory_xact_lock" TURN(""),
    [SQL_EXTEND_TURN] =
        "SELECT pg_try_advisory_xact_lock" TURN("") ", pg_try_advisory_xact_lock" TURN(" + 1"),

    /* It gives no row, and changes nothing, if the head may not move. */
    [SQL_APPEND] =
        "WITH moved AS (UPDATE _tally_log SET head = $2::bigint"
        " WHERE id = 1 AND " HEAD_MAY_MOVE NOTIFY "),"
        " chunks AS (INSERT INTO _tally_chunks (last, bytes)"
        " SELECT * FROM unnest($3::bigint[], $4::bytea[]) WHERE EXISTS (TABLE moved)),"
        " postings AS (INSERT INTO _tally_postings (term, last, bytes)"
        " SELECT * FROM unnest($5::bigint[], $6::bigint[], $7::bytea[]) WHERE EXISTS (TABLE moved))"
        " SELECT 1 FROM moved",

    /* This one fails then, with a null head, so that its upload can be kept for another try. The
     * chunks move up by $3, and take the checksums that were uploaded for their new places. */
    [SQL_APPEND_UPLOADED] =
        "WITH moved AS (UPDATE _tally_log SET head = CASE WHEN " HEAD_MAY_MOVE
        " THEN $2::bigint END"
        " WHERE id = 1" NOTIFY "),"
        " chunks AS (INSERT INTO _tally_chunks (last, bytes) SELECT c.last + $3::bigint,"
        " coalesce((SELECT overlay(c.bytes PLACING s.bytes FROM octet_length(c.bytes) - 7)"
        " FROM " SQL_UPLOADED
        "sums s WHERE $3::bigint <> 0 AND s.last = c.last + $3::bigint), c.bytes)"
        " FROM " SQL_UPLOADED "chunks c WHERE EXISTS (TABLE moved)),"
        " postings AS (INSERT INTO _tally_postings (term, last, bytes)"
        " SELECT * FROM " SQL_UPLOADED "postings WHERE EXISTS (TABLE moved))"
        " SELECT 1 FROM moved",
    [SQL_ADD_UPLOADED_SUMS] =
        "INSERT INTO _tally_sums (last, bytes) SELECT * FROM unnest($1::bigint[], $2::bytea[])",

    [SQL_GET_HEAD_ROW] = "SELECT format, head, import_id" FROM_HEAD_ROW,
    [SQL_LOCK_HEAD_ROW] = "SELECT format, head, import_id" FROM_HEAD_ROW " FOR UPDATE",
    [SQL_GET_HEAD_ROW_2] = GET_HEAD_ROW_2,
    [SQL_LOCK_HEAD_ROW_2] = GET_HEAD_ROW_2 " FOR UPDATE",
    [SQL_SET_HEAD_ROW] = SET_HEAD_ROW,
    [SQL_SET_HEAD_ROW_AND_NOTIFY] = SET_HEAD_ROW NOTIFY,
    [SQL_TOUCH_EMPTY_HEAD_ROW] =
        "UPDATE _tally_log SET head = 0 WHERE id = 1 AND head = 0"
        " AND " FIRST_NAME(
            COUNTERS
            " WHERE name <> $1::text") " IS NULL"
                                       " AND " FIRST_NAME(CHECKPOINTS
                                                          " WHERE name <> $1::text") " IS NULL",

    /* For the id $1, if nothing is staged or the lease is one of the caller's own, from $2 up. */
    [SQL_TAKE_LEASE] =
        "UPDATE _tally_log SET stager_id = $1::bigint, staged_from = head + 1, " LEASE_FOR(
            "$3") " WHERE id = 1 AND import_id = 0 AND format = 2"
                  " AND (coalesce(staged_from, 0) = 0 OR stager_id BETWEEN $2::bigint AND "
                  "$1::bigint)"
                  " RETURNING head",
    [SQL_RENEW_LEASE] = "UPDATE _tally_log SET " LEASE_FOR("$1") " WHERE id = 1",
    [SQL_PUBLISH] = "UPDATE _tally_log SET head = $1::bigint, staged_from = 0, stager_until_ms = 0 "
                    "WHERE id = 1",

    /* In a transaction that removes the staged rows up to $1. */
    [SQL_REVOKE_LEASE] =
        "UPDATE _tally_log SET stager_id = 0, stager_until_ms = 0, staged_from ="
        " CASE WHEN " CHUNK_OF(
            "$1::bigint + 1") " IS NULL THEN 0 ELSE $1::bigint + 1 END WHERE id = 1",
    [SQL_NEXT_CHUNK] =
        "SELECT last FROM _tally_chunks WHERE last > $1::bigint ORDER BY last LIMIT 1",
    [SQL_REMOVE_CHUNKS] =
        "DELETE FROM _tally_chunks WHERE last > $1::bigint AND last <= $2::bigint",
    [SQL_REMOVE_POSTINGS] =
        "DELETE FROM _tally_postings WHERE (term, last) IN (SELECT p.term, " POSTING_OF(
            "p.at") " FROM unnest($1::bigint[], $2::bigint[]) p (term, at))",

    [SQL_COUNT_ERASURE] = "UPDATE _tally_log SET erasures = coalesce(erasures, 0) + 1 WHERE id = 1",
    [SQL_REPLACE_CHUNKS] =
        "INSERT INTO _tally_chunks (last, bytes) SELECT * FROM unnest($1::bigint[], $2::bytea[])"
        " ON CONFLICT (last) DO UPDATE SET bytes = excluded.bytes",

    [SQL_ADD_CHUNKS] =
        "INSERT INTO _tally_chunks (last, bytes) SELECT * FROM unnest($1::bigint[], $2::bytea[])",
    [SQL_CHUNKS_FORWARDS] = CHUNKS("last > $1::bigint", "ASC") AND_HEAD,
    [SQL_CHUNKS_BACKWARDS] =
        CHUNKS("last <= coalesce(" CHUNK_OF(UP_TO_HEAD("$1::bigint")) ", $1)", "DESC") AND_HEAD,
    [SQL_PICK_CHUNKS_FORWARDS] = CHUNKS(HOLDS_ANY, "ASC"),
    [SQL_PICK_CHUNKS_BACKWARDS] = CHUNKS(HOLDS_ANY, "DESC"),

    [SQL_ADD_POSTINGS] = "INSERT INTO _tally_postings (term, last, bytes)"
                         " SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::bytea[])",
    [SQL_PREFILTER] = "SELECT p.list FROM unnest($1::bigint[], $2::bigint[]) WITH ORDINALITY"
                      " p (term, bound, list), LATERAL (SELECT 1 FROM _tally_postings"
                      " WHERE term = p.term AND last > p.bound ORDER BY last LIMIT 1) r",
    [SQL_POSTINGS_FORWARDS] = POSTINGS(FORWARDS),
    [SQL_POSTINGS_BACKWARDS] = POSTINGS(BACKWARDS),
    [SQL_PREFETCH_FORWARDS] = POSTINGS_AND_CHUNKS(FORWARDS),
    [SQL_PREFETCH_BACKWARDS] = POSTINGS_AND_CHUNKS(BACKWARDS),
    [SQL_ALL_POSTINGS] = "SELECT term, last, bytes FROM _tally_postings"
                         " WHERE (term, last) > ($1::bigint, $2::bigint)"
                         " ORDER BY term, last LIMIT $3::bigint",

    [SQL_GET_COUNTER] = GET_REGISTER(COUNTERS),
    [SQL_GET_CHECKPOINT] = GET_REGISTER(CHECKPOINTS),
    [SQL_LOCK_COUNTER] = LOCK_REGISTER(COUNTERS),
    [SQL_LOCK_CHECKPOINT] = LOCK_REGISTER(CHECKPOINTS),
    [SQL_DELETE_COUNTER] = DELETE_REGISTER(COUNTERS),
    [SQL_DELETE_CHECKPOINT] = DELETE_REGISTER(CHECKPOINTS),
    [SQL_SET_COUNTER] = CHANGE_REGISTER(COUNTERS, "excluded.value"),
    [SQL_SET_CHECKPOINT] = CHANGE_REGISTER(CHECKPOINTS, "excluded.value"),
    [SQL_RESTORE_COUNTERS] = RESTORE_REGISTERS(COUNTERS),
    [SQL_RESTORE_CHECKPOINTS] = RESTORE_REGISTERS(CHECKPOINTS),
    [SQL_RESTORE_KEYS] =
        INSERT_KEYS " SELECT 1, * FROM unnest($1::text[], $2::bigint[], $3::bigint[])",
    [SQL_REPLACE_COUNTERS] = REPLACE_REGISTERS(COUNTERS),
    [SQL_REPLACE_CHECKPOINTS] = REPLACE_REGISTERS(CHECKPOINTS),
    [SQL_REPLACE_ENTRIES] = INSERT_KEYS
    " SELECT $4::bigint::integer, * FROM unnest($1::text[], $2::bigint[], $3::bigint[])"
    " ON CONFLICT (space, name) DO UPDATE SET value = excluded.value, detail = excluded.detail",
    [SQL_REMOVE_COUNTERS] = "DELETE FROM " COUNTERS " WHERE" IS_NAMED,
    [SQL_REMOVE_CHECKPOINTS] = "DELETE FROM " CHECKPOINTS " WHERE" IS_NAMED,
    [SQL_REMOVE_KEYS] = "DELETE" FROM_KEYS " AND" IS_NAMED,
    [SQL_ADD_TO_COUNTER] = CHANGE_REGISTER(COUNTERS, "c.value + excluded.value"),
    [SQL_RAISE_CHECKPOINT] = CHANGE_REGISTER(CHECKPOINTS, RAISED),
    [SQL_ADD_WITHIN_BOUNDS] = ADD_WITHIN_BOUNDS " RETURNING value",

    [SQL_GET_KEY] = "SELECT value, detail" FROM_KEYS " AND name = $1::text",
    [SQL_ADD_KEY] = INSERT_KEYS " VALUES (1, $1::text, $2::bigint, $3::bigint)",
    [SQL_ADD_WITH_KEY] = "WITH counted AS (" ADD_WITHIN_BOUNDS " AND NOT EXISTS (SELECT 1" FROM_KEYS
                         " AND name = $5::text) RETURNING value) " INSERT_KEYS
                         " SELECT 1, $5::text, value, $2::bigint FROM counted RETURNING value",
    [SQL_DELETE_KEYS] =
        "DELETE" FROM_KEYS " AND name = ANY (ARRAY(SELECT name" FROM_KEYS
        " AND name >= $1::text AND name < $2::text LIMIT $3::bigint)) AND " IS_READY,
    [SQL_ANY_KEYS] = "SELECT 1" FROM_KEYS " ORDER BY name LIMIT 1",

    [SQL_GET_ENTRY] =
        "SELECT coalesce((SELECT value FROM " CHECKPOINTS " WHERE name = $1::text), 0), " NOW_MS
        ", e.value, e.detail, e.bytes FROM (SELECT 1" IF_READY ") ready LEFT JOIN " ENTRIES
        " e ON" IS_THE_ENTRY,
    [SQL_LOCK_ENTRY] = LOCK_ENTRY,
    [SQL_ADD_ENTRY] = ADD_ENTRY " RETURNING value",
    [SQL_PUT_ENTRY] = ADD_ENTRY OR_REPLACE_ENTRY,
    [SQL_DELETE_ENTRY] = DELETE_ENTRY,

    [SQL_REQUIRE_ENTRY] = "WITH locked AS MATERIALIZED (" LOCK_ENTRY ")" REFUSE_UNLESS(
        "locked WHERE value = $3::bigint AND detail = $4::bigint"),
    [SQL_REQUIRE_NEW_ENTRY] = "WITH added AS (" ADD_ENTRY AND_NOT_REFUSED
                              " ON CONFLICT DO NOTHING RETURNING 1)" REFUSE_UNLESS("added"),
    [SQL_THEN_PUT_ENTRY] = ADD_ENTRY AND_NOT_REFUSED OR_REPLACE_ENTRY,
    [SQL_THEN_DELETE_ENTRY] = DELETE_ENTRY AND_NOT_REFUSED,
    [SQL_THEN_RAISE_CHECKPOINT] = CHANGE_REGISTER_IF(CHECKPOINTS, RAISED, AND_NOT_REFUSED),
    [SQL_THEN_SET_CHECKPOINT] = CHANGE_REGISTER_IF(CHECKPOINTS, "excluded.value", AND_NOT_REFUSED),
    [SQL_THEN_DELETE_CHECKPOINT] = DELETE_REGISTER(CHECKPOINTS) AND_NOT_REFUSED,

    [SQL_ANY_REGISTERS] = "SELECT 1 WHERE coalesce(" FIRST_NAME(COUNTERS) ", " FIRST_NAME(
        CHECKPOINTS) ") IS NOT NULL",
    [SQL_DISCARD_CHUNKS] = DISCARD("_tally_chunks", "last", UNNEST("last")),
    [SQL_DISCARD_POSTINGS] =
        DISCARD("_tally_postings", "term, last", UNNEST("term") ", " UNNEST("last")),
    [SQL_DISCARD_COUNTERS] = DISCARD(COUNTERS, "name", UNNEST("name")),
    [SQL_DISCARD_CHECKPOINTS] = DISCARD(CHECKPOINTS, "name", UNNEST("name")),
    [SQL_DISCARD_ENTRIES] = DISCARD(ENTRIES, "space, name", UNNEST("space") ", " UNNEST("name")),
};
/* NOLINTEND(bugprone-suspicious-missing-comma) */
