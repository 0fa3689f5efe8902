/* The model's one table: its items in key order. */
#ifndef TALLY_TEST_SIM_MODEL_TABLE_H
#define TALLY_TEST_SIM_MODEL_TABLE_H

#include "sim/model/value.h"

struct key {
    const struct value *partition;
    const struct value *sort; /* NULL sorts first */
};

/* The place of a key that has been written to. It lasts as long as the table. */
struct slot {
    struct key key;
    const struct value *item; /* or NULL; never changed, only replaced */
    int64_t written_us;
    bool held; /* by a transaction that has yet to apply its write */
};

struct key_attribute {
    const char *name;
    enum value_kind kind;
};

struct table {
    const char *name; /* NULL until it is created */
    struct key_attribute partition;
    struct key_attribute sort;
    struct arena *arena;
    struct buffer slots;
    uint64_t changes; /* writes that made a difference */

    /* Its stream of keys: told of each such write, if it is set. */
    void (*on_change)(void *context, struct key key);
    void *context;
};

size_t table_slot_count(const struct table *table);
struct slot *table_slot_at(const struct table *table, size_t index);

/* The index of the first slot whose key is not below `key`. */
size_t table_seek(const struct table *table, struct key key);

/* NULL if the key has no slot. */
struct slot *table_find(const struct table *table, struct key key);
struct slot *table_find_or_add(struct table *table, struct key key);

/* `item` lives in the table's arena, or is NULL. */
void table_store(struct table *table, struct slot *slot, const struct value *item, int64_t now_us);

int key_compare(struct key a, struct key b);

#endif
