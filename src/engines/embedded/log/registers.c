#include "engines/embedded/log/registers.h"

#include "base/hash.h"
#include "format/version.h"

struct register_row {
    struct register_name name;
    struct register_name next;
    int64_t value;
    int64_t delta;
};

/* Where the rows of one kind are. Each statement takes `number` first. */
struct chain {
    const char *noun;
    int number; /* the `kind` of cells, or the `space` of entries */
    const char *find;
    const char *find_below;
    const char *put;
    const char *remove;
    const char *empty;
};

#define SELECT_FROM_CELLS                                                                          \
    "SELECT name, next, value, checksum, 0 FROM cells WHERE kind = ? AND name "
#define LAST_ONE " ? ORDER BY name DESC LIMIT 1"
#define IN_CELLS                                                                                   \
    .find = SELECT_FROM_CELLS "<=" LAST_ONE, .find_below = SELECT_FROM_CELLS "<" LAST_ONE,         \
    .put = "REPLACE INTO cells VALUES (?, ?, ?, ?, ?)",                                            \
    .remove = "DELETE FROM cells WHERE kind = ? AND name BETWEEN ? AND ?",                         \
    .empty = "DELETE FROM cells WHERE kind = ?"

static const struct chain chains[] = {
    [REGISTER_COUNTER] = {.noun = "counters", .number = REGISTER_COUNTER, IN_CELLS},
    [REGISTER_CHECKPOINT] = {.noun = "checkpoints", .number = REGISTER_CHECKPOINT, IN_CELLS},
    [REGISTER_KEY] = {.noun = "counters' keys",
                      .number = 1,
                      .find = "SELECT name, next, value, checksum, detail FROM entries"
                              " WHERE space = ? AND name <=" LAST_ONE,
                      .find_below = "SELECT name, next, value, checksum, detail FROM entries"
                                    " WHERE space = ? AND name <" LAST_ONE,
                      .put = "REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, NULL)",
                      .remove = "DELETE FROM entries WHERE space = ? AND name BETWEEN ? AND ?",
                      .empty = "DELETE FROM entries WHERE space = ?"},
};

/* XXH3-64 of both names with their NULs, the u64 value and a key's u64 delta, seeded with the
 * chain's number. */
static uint64_t checksum_of(enum register_kind kind, const char *name, const char *next,
                            int64_t value, int64_t delta)
{
    char bytes[sizeof(struct register_row)];
    char *end = stpcpy(stpcpy(bytes, name) + 1, next) + 1;
    store_u64((uint8_t *)end, (uint64_t)value);
    store_u64((uint8_t *)end + sizeof value, (uint64_t)delta);
    size_t size = (size_t)(end - bytes) + sizeof value + (kind == REGISTER_KEY ? sizeof delta : 0);
    return hash64((struct slice){.bytes = (uint8_t *)bytes, .size = size},
                  (uint64_t)chains[kind].number);
}

static tally_status put(struct database *db, enum register_kind kind, struct named_value reg,
                        const char *next)
{
    struct values values =
        VALUES(NUMBER(chains[kind].number), TEXT(reg.name), NUMBER(reg.value), TEXT(next),
               NUMBER(checksum_of(kind, reg.name, next, reg.value, reg.delta)), NUMBER(reg.delta));
    values.count -= kind != REGISTER_KEY;
    return database_run(db, chains[kind].put, values);
}

static struct named_value value_of(const struct register_row *row)
{
    return (struct named_value){.name = row->name.text, .value = row->value, .delta = row->delta};
}

static bool is_row_of(const struct register_row *row, const char *name)
{
    return strcmp(row->name.text, name) == 0;
}

/* A name that is too long is cut, and so fails the checksum. */
static tally_status copy_name(struct database *db, sqlite3_stmt *row, int column,
                              struct register_name *name)
{
    struct slice text;
    tally_status status = database_bytes(db, row, column, &text);
    size_t size = LESSER(text.size, sizeof name->text - 1);
    memcpy(name->text, text.bytes, size);
    name->text[size] = '\0';
    return status;
}

static tally_status damaged(struct database *db, enum register_kind kind, const char *name)
{
    call_fail(db->call, TALLY_DAMAGED, "the %s near \"%s\" are damaged", chains[kind].noun, name);
    return TALLY_DAMAGED;
}

static tally_status read_row(struct database *db, enum register_kind kind, const char *query,
                             const char *name, struct register_row *found)
{
    sqlite3_stmt *row;
    tally_status status =
        database_query(db, query, VALUES(NUMBER(chains[kind].number), TEXT(name)), &row);
    if (row == NULL) {
        return status == TALLY_OK ? damaged(db, kind, name) : status;
    }
    status = copy_name(db, row, 0, &found->name);
    if (status == TALLY_OK) {
        status = copy_name(db, row, 1, &found->next);
    }
    found->value = (int64_t)database_number(row, 2);
    found->delta = (int64_t)database_number(row, 4);
    uint64_t checksum = database_number(row, 3);
    sqlite3_reset(row);
    if (status == TALLY_OK && checksum != checksum_of(kind, found->name.text, found->next.text,
                                                      found->value, found->delta)) {
        return damaged(db, kind, name);
    }
    return status;
}

/* Finds the row of `name`, or the one that shows that there is none. */
static tally_status find(struct database *db, enum register_kind kind, const char *name,
                         struct register_row *found)
{
    tally_status status = read_row(db, kind, chains[kind].find, name, found);
    if (status == TALLY_OK &&
        (strcmp(found->name.text, name) > 0 ||
         (found->next.text[0] != '\0' && strcmp(found->next.text, name) <= 0))) {
        return damaged(db, kind, name);
    }
    return status;
}

/* Moves `row` on to the next, which there must be. */
static tally_status step(struct database *db, enum register_kind kind, struct register_row *row)
{
    struct register_name name = row->next;
    tally_status status = find(db, kind, name.text, row);
    return status == TALLY_OK && !is_row_of(row, name.text) ? damaged(db, kind, name.text) : status;
}

/* `found` is what `find` gave for the register's name. */
static tally_status store(struct database *db, enum register_kind kind,
                          const struct register_row *found, struct named_value reg)
{
    tally_status status =
        is_row_of(found, reg.name) ? TALLY_OK : put(db, kind, value_of(found), reg.name);
    return status == TALLY_OK ? put(db, kind, reg, found->next.text) : status;
}

/* Removes the rows that follow `before`, through `last`. */
static tally_status unlink_rows(struct database *db, enum register_kind kind,
                                const struct register_row *before, const struct register_row *last)
{
    tally_status status = database_run(
        db, chains[kind].remove,
        VALUES(NUMBER(chains[kind].number), TEXT(before->next.text), TEXT(last->name.text)));
    return status == TALLY_OK ? put(db, kind, value_of(before), last->next.text) : status;
}

/* No key has the name of either bound of the range. */
static tally_status delete_keys(struct database *db, const char *counter)
{
    struct register_range keys = register_range_of_keys(counter);
    struct register_row before;
    struct register_row last;
    tally_status status = find(db, REGISTER_KEY, keys.from.text, &before);
    if (status == TALLY_OK) {
        status = find(db, REGISTER_KEY, keys.below.text, &last);
    }
    return status != TALLY_OK || is_row_of(&last, before.name.text)
               ? status
               : unlink_rows(db, REGISTER_KEY, &before, &last);
}

tally_status registers_remove(struct database *db, enum register_kind kind, const char *name)
{
    struct register_row found;
    tally_status status = find(db, kind, name, &found);
    if (status != TALLY_OK || !is_row_of(&found, name)) {
        return status;
    }
    struct register_row before;
    status = read_row(db, kind, chains[kind].find_below, name, &before);
    if (status == TALLY_OK && strcmp(before.next.text, name) != 0) {
        return damaged(db, kind, name);
    }
    return status == TALLY_OK ? unlink_rows(db, kind, &before, &found) : status;
}

static tally_status delete_register(struct database *db, const struct register_change *change)
{
    enum register_kind kind = change->kind;
    tally_status status = kind == REGISTER_COUNTER ? delete_keys(db, change->name) : TALLY_OK;
    return status == TALLY_OK ? registers_remove(db, kind, change->name) : status;
}

/* Stores the key of an increment that will take the counter from `*value` to a new one. If the key
 * is `known`, gives its value instead. */
static tally_status claim_key(struct database *db, const struct register_change *change,
                              int64_t *value, bool *known)
{
    struct register_name name = register_key_name(change->name, change->key);
    struct register_row row;
    tally_status status = find(db, REGISTER_KEY, name.text, &row);
    if (status != TALLY_OK) {
        return status;
    }
    *known = is_row_of(&row, name.text);
    if (*known) {
        return register_repeat(change, value_of(&row), value, db->call);
    }
    struct named_value key = {.name = name.text, .value = *value, .delta = change->operand};
    status = register_apply(change, &key.value, db->call);
    return status == TALLY_OK ? store(db, REGISTER_KEY, &row, key) : status;
}

tally_status registers_change(struct database *db, const struct register_change *change,
                              int64_t *value)
{
    struct register_row row;
    tally_status status = register_change_check_format(change, db->format, db->call);
    if (status != TALLY_OK || (status = find(db, change->kind, change->name, &row)) != TALLY_OK) {
        return status;
    }
    if (change->verb == REGISTER_DELETE) {
        *value = 0;
        return delete_register(db, change);
    }
    *value = is_row_of(&row, change->name) ? row.value : 0;
    bool known = false;
    status = change->key != NULL ? claim_key(db, change, value, &known) : TALLY_OK;
    if (status != TALLY_OK || known ||
        (status = register_apply(change, value, db->call)) != TALLY_OK) {
        return status;
    }
    return store(db, change->kind, &row,
                 (struct named_value){.name = change->name, .value = *value});
}

tally_status registers_empty_kind(struct database *db, enum register_kind kind)
{
    tally_status status = database_run(db, chains[kind].empty, VALUES(NUMBER(chains[kind].number)));
    return status == TALLY_OK ? put(db, kind, (struct named_value){.name = ""}, "") : status;
}

tally_status registers_get(struct database *db, enum register_kind kind, const char *name,
                           int64_t *value)
{
    struct register_row row;
    tally_status status = find(db, kind, name, &row);
    *value = status == TALLY_OK && is_row_of(&row, name) ? row.value : 0;
    return status;
}

tally_status registers_restore(struct database *db, enum register_kind kind,
                               const struct named_value *reg)
{
    if (kind > registers_last_kind(db)) {
        return format_require_newest(db->format, "a counter's key", db->call);
    }
    struct register_row row;
    tally_status status = find(db, kind, reg->name, &row);
    return status == TALLY_OK ? store(db, kind, &row, *reg) : status;
}

tally_status registers_list(struct database *db, const struct register_range *range,
                            struct register_page *page)
{
    if (range->kind > registers_last_kind(db)) {
        return TALLY_OK;
    }
    struct register_row row;
    tally_status status = find(db, range->kind, range->from.text, &row);
    if (status == TALLY_OK && row.name.text[0] != '\0' && is_row_of(&row, range->from.text)) {
        status = register_page_add(page, value_of(&row), db->call);
    }
    while (status == TALLY_OK && page->count < REGISTER_PAGE_REGISTERS &&
           row.next.text[0] != '\0' && !register_range_ends_by(range, row.next.text)) {
        status = step(db, range->kind, &row);
        if (status == TALLY_OK) {
            status = register_page_add(page, value_of(&row), db->call);
        }
    }
    return status;
}

tally_status registers_verify(struct database *db, enum register_kind kind)
{
    struct register_row row;
    tally_status status = find(db, kind, "", &row);
    while (status == TALLY_OK && row.next.text[0] != '\0') {
        status = step(db, kind, &row);
    }
    return status;
}
