#include "sim/model/table.h"

static struct slot **slots_of(const struct table *table)
{
    return (struct slot **)(void *)table->slots.bytes;
}

size_t table_slot_count(const struct table *table)
{
    return table->slots.size / sizeof(void *);
}

struct slot *table_slot_at(const struct table *table, size_t index)
{
    return slots_of(table)[index];
}

int key_compare(struct key a, struct key b)
{
    int order = value_compare(a.partition, b.partition);
    if (order != 0 || a.sort == NULL || b.sort == NULL) {
        return order != 0 ? order : (a.sort != NULL) - (b.sort != NULL);
    }
    return value_compare(a.sort, b.sort);
}

size_t table_seek(const struct table *table, struct key key)
{
    size_t low = 0;
    for (size_t count = table_slot_count(table); count > 0; count /= 2) {
        if (key_compare(table_slot_at(table, low + count / 2)->key, key) < 0) {
            low += count / 2 + 1;
            count--;
        }
    }
    return low;
}

struct slot *table_find(const struct table *table, struct key key)
{
    size_t at = table_seek(table, key);
    bool found = at < table_slot_count(table) && key_compare(slots_of(table)[at]->key, key) == 0;
    return found ? slots_of(table)[at] : NULL;
}

struct slot *table_find_or_add(struct table *table, struct key key)
{
    struct slot *slot = table_find(table, key);
    if (slot == NULL) {
        struct slot fresh = {
            {value_copy(table->arena, key.partition), value_copy(table->arena, key.sort)}};
        slot = arena_copy(table->arena, &fresh, sizeof fresh);
        size_t at = table_seek(table, key);
        size_t above = table_slot_count(table) - at;
        buffer_extend(&table->slots, sizeof(void *));
        assert(!table->slots.failed);
        memmove(slots_of(table) + at + 1, slots_of(table) + at, above * sizeof(void *));
        slots_of(table)[at] = slot;
    }
    return slot;
}

void table_store(struct table *table, struct slot *slot, const struct value *item, int64_t now_us)
{
    bool differs = slot->item != item && !value_equal(slot->item, item);
    table->changes += differs;
    *slot = (struct slot){slot->key, item, now_us};
    if (differs && table->on_change != NULL) {
        table->on_change(table->context, slot->key);
    }
}
