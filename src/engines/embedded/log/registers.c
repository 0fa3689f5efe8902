#include "engines/embedded/log/registers.h"

#include "base/hash.h"

struct register_row {
    char name[TALLY_MAX_NAME_BYTES + 1];
    char next[TALLY_MAX_NAME_BYTES + 1];
    int64_t value;
};

/* XXH3-64 of both names with their NULs and the u64 value, seeded with the kind. */
static uint64_t checksum_of(enum register_kind kind, const char *name, const char *next,
                            int64_t value)
{
    char bytes[sizeof(struct register_row)];
    char *end = stpcpy(stpcpy(bytes, name) + 1, next) + 1;
    store_u64((uint8_t *)end, (uint64_t)value);
    return hash64((struct slice){(uint8_t *)bytes, (size_t)(end - bytes) + sizeof value}, kind);
}

static tally_status put(struct database *db, enum register_kind kind, const char *name,
                        const char *next, int64_t value)
{
    return database_run(db, "REPLACE INTO cells VALUES (?, ?, ?, ?, ?)",
                        VALUES(NUMBER(kind), TEXT(name), NUMBER(value), TEXT(next),
                               NUMBER(checksum_of(kind, name, next, value))));
}

tally_status registers_empty(struct database *db)
{
    tally_status status = database_script(db, "DELETE FROM cells");
    if (status == TALLY_OK) {
        status = put(db, REGISTER_COUNTER, "", "", 0);
    }
    return status == TALLY_OK ? put(db, REGISTER_CHECKPOINT, "", "", 0) : status;
}

/* A name that is too long is cut, and so fails the checksum. */
static tally_status copy_name(struct database *db, sqlite3_stmt *row, int column,
                              char name[TALLY_MAX_NAME_BYTES + 1])
{
    struct slice text;
    tally_status status = database_bytes(db, row, column, &text);
    *(char *)store_bytes(name, text.bytes, LESSER(text.size, TALLY_MAX_NAME_BYTES)) = '\0';
    return status;
}

static tally_status damaged(struct database *db, enum register_kind kind, const char *name)
{
    call_fail(db->call, TALLY_DAMAGED, "the %s near \"%s\" are damaged",
              kind == REGISTER_COUNTER ? "counters" : "checkpoints", name);
    return TALLY_DAMAGED;
}

/* Finds the row of `name`, or the one that shows that there is none. */
static tally_status find(struct database *db, enum register_kind kind, const char *name,
                         struct register_row *found)
{
    sqlite3_stmt *row;
    tally_status status = database_query(db,
                                         "SELECT name, next, value, checksum FROM cells"
                                         " WHERE kind = ? AND name <= ? ORDER BY name DESC LIMIT 1",
                                         VALUES(NUMBER(kind), TEXT(name)), &row);
    if (row == NULL) {
        return status == TALLY_OK ? damaged(db, kind, name) : status;
    }
    status = copy_name(db, row, 0, found->name);
    if (status == TALLY_OK) {
        status = copy_name(db, row, 1, found->next);
    }
    found->value = (int64_t)database_number(row, 2);
    uint64_t checksum = database_number(row, 3);
    sqlite3_reset(row);
    if (status == TALLY_OK &&
        (checksum != checksum_of(kind, found->name, found->next, found->value) ||
         strcmp(found->name, name) > 0 ||
         (found->next[0] != '\0' && strcmp(found->next, name) <= 0))) {
        return damaged(db, kind, name);
    }
    return status;
}

tally_status registers_get(struct database *db, enum register_kind kind, const char *name,
                           int64_t *value)
{
    struct register_row row;
    tally_status status = find(db, kind, name, &row);
    *value = status == TALLY_OK && strcmp(row.name, name) == 0 ? row.value : 0;
    return status;
}

tally_status registers_change(struct database *db, const struct register_change *change,
                              int64_t *value)
{
    struct register_row row;
    tally_status status = find(db, change->kind, change->name, &row);
    if (status != TALLY_OK) {
        return status;
    }
    bool exists = strcmp(row.name, change->name) == 0;
    *value = exists ? row.value : 0;
    status = register_apply(change, value, db->call);
    if (status == TALLY_OK && !exists) {
        status = put(db, change->kind, row.name, change->name, row.value);
    }
    return status == TALLY_OK ? put(db, change->kind, change->name, row.next, *value) : status;
}

tally_status registers_next(struct database *db, enum register_kind kind,
                            char name[TALLY_MAX_NAME_BYTES + 1], int64_t *value)
{
    struct register_row row;
    tally_status status = find(db, kind, name, &row);
    if (status != TALLY_OK) {
        return status;
    }
    memcpy(name, row.next, strlen(row.next) + 1);
    if (name[0] != '\0') {
        status = find(db, kind, name, &row);
        *value = row.value;
    }
    return status == TALLY_OK && name[0] != '\0' && strcmp(row.name, name) != 0
               ? damaged(db, kind, name)
               : status;
}
