#include "sim/model/value.h"

const char *const value_kind_names[VALUE_KIND_COUNT] = {"S", "N", "B", "BOOL", "NULL", "L", "M"};

struct value *value_new(struct arena *arena, enum value_kind kind)
{
    struct value *value = arena_copy(arena, &(struct value){kind}, sizeof *value);
    assert(value != NULL);
    return value;
}

struct value *value_of_bytes(struct arena *arena, enum value_kind kind, struct slice bytes)
{
    struct value *value = value_new(arena, kind);
    value->bytes =
        (struct slice){(uint8_t *)arena_text(arena, bytes.bytes, bytes.size), bytes.size};
    return value;
}

struct value *value_copy(struct arena *arena, const struct value *value)
{
    struct value *copy = value->bytes.bytes == NULL
                             ? value_new(arena, value->kind)
                             : value_of_bytes(arena, value->kind, value->bytes);
    copy->number = value->number;
    struct value **end = &copy->first;
    for (const struct value *child = value->first; child != NULL; child = child->next) {
        *end = value_copy(arena, child);
        if (value->kind == VALUE_M) {
            (*end)->name = arena_text(arena, child->name, strlen(child->name));
        }
        end = &(*end)->next;
    }
    return copy;
}

size_t value_count(const struct value *parent)
{
    size_t count = 0;
    for (const struct value *child = parent->first; child != NULL; child = child->next) {
        count++;
    }
    return count;
}

struct value *value_member(const struct value *map, const char *name)
{
    struct value *member = map != NULL && map->kind == VALUE_M ? map->first : NULL;
    while (member != NULL && strcmp(member->name, name) != 0) {
        member = member->next;
    }
    return member;
}

void value_remove(struct value *parent, const struct value *child)
{
    struct value **link = &parent->first;
    while (*link != child) {
        link = &(*link)->next;
    }
    if (child != NULL) {
        *link = child->next;
    }
}

/* A new member goes first, as the service promises no order and callers must not lean on one. */
void value_set_member(struct value *map, const char *name, struct value *member)
{
    value_remove(map, value_member(map, name));
    member->name = name;
    member->next = map->first;
    map->first = member;
}

bool value_equal(const struct value *a, const struct value *b)
{
    if (a == NULL || b == NULL || a->kind != b->kind || value_count(a) != value_count(b)) {
        return false;
    }
    const struct value *twin = b->first;
    for (const struct value *child = a->first; child != NULL; child = child->next) {
        const struct value *other = a->kind == VALUE_L ? twin : value_member(b, child->name);
        if (!value_equal(child, other)) {
            return false;
        }
        twin = twin->next;
    }
    return value_compare(a, b) == 0;
}

int value_compare(const struct value *a, const struct value *b)
{
    if (a->kind != VALUE_S && a->kind != VALUE_B) {
        return (a->number > b->number) - (a->number < b->number);
    }
    int order = memcmp(a->bytes.bytes, b->bytes.bytes, LESSER(a->bytes.size, b->bytes.size));
    return order != 0 ? order : (a->bytes.size > b->bytes.size) - (a->bytes.size < b->bytes.size);
}

bool value_begins_with(const struct value *value, const struct value *prefix)
{
    return value->kind == prefix->kind && (value->kind == VALUE_S || value->kind == VALUE_B) &&
           value->bytes.size >= prefix->bytes.size &&
           memcmp(value->bytes.bytes, prefix->bytes.bytes, prefix->bytes.size) == 0;
}

static size_t number_size(number_t number)
{
    size_t digits = 0;
    for (; number != 0; number /= 10) {
        digits += digits > 0 || number % 10 != 0;
    }
    return 1 + (digits + 1) / 2;
}

static size_t value_size(const struct value *value)
{
    switch (value->kind) {
    case VALUE_S:
    case VALUE_B:
        return value->bytes.size;
    case VALUE_N:
        return number_size(value->number);
    case VALUE_BOOL:
    case VALUE_NULL:
        return 1;
    default:
        return 3 + value_count(value) + item_size(value);
    }
}

size_t item_size(const struct value *item)
{
    size_t size = 0;
    for (const struct value *child = item == NULL ? NULL : item->first; child != NULL;
         child = child->next) {
        size += value_size(child) + (item->kind == VALUE_M ? strlen(child->name) : 0);
    }
    return size;
}

bool number_fits(number_t number)
{
    const number_t limit =
        (number_t)UINT64_C(10000000000000000000) * UINT64_C(10000000000000000000);
    return -limit < number && number < limit;
}
