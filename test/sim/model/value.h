/* Trees of values: both the JSON of a request and the attributes of an item. They live in arenas.
 * Fractions and sets are not modelled. */
#ifndef TALLY_TEST_SIM_MODEL_VALUE_H
#define TALLY_TEST_SIM_MODEL_VALUE_H

#include "base/arena.h"
#include "base/buffer.h"

__extension__ typedef __int128 number_t;

enum value_kind {
    VALUE_S,
    VALUE_N,
    VALUE_B,
    VALUE_BOOL,
    VALUE_NULL,
    VALUE_L,
    VALUE_M,

    VALUE_KIND_COUNT
};

/* "S", "N" and so on. */
extern const char *const value_kind_names[VALUE_KIND_COUNT];

struct value {
    enum value_kind kind;
    const char *name;   /* within a map */
    struct value *next; /* within a map or list */
    struct value *first;
    struct slice bytes; /* of a string or binary, with a NUL after them; of a JSON number's text */
    number_t number;    /* also of a boolean */
};

struct value *value_new(struct arena *arena, enum value_kind kind);
struct value *value_of_bytes(struct arena *arena, enum value_kind kind, struct slice bytes);

/* A deep copy, without the name and the siblings. */
struct value *value_copy(struct arena *arena, const struct value *value);

static inline const char *value_text(const struct value *value)
{
    return (const char *)value->bytes.bytes;
}

size_t value_count(const struct value *parent);

/* NULL if there is no such member, or `map` is NULL or no map. */
struct value *value_member(const struct value *map, const char *name);

void value_remove(struct value *parent, const struct value *child);
void value_set_member(struct value *map, const char *name, struct value *member);

/* Maps are equal in any order. */
bool value_equal(const struct value *a, const struct value *b);

/* Orders two strings, numbers or binaries. */
int value_compare(const struct value *a, const struct value *b);
bool value_begins_with(const struct value *value, const struct value *prefix);

/* The size by which DynamoDB limits and bills an item; 0 for NULL. */
size_t item_size(const struct value *item);

/* At most 38 digits. */
bool number_fits(number_t number);

/* NULL unless `text` is JSON. */
struct value *json_to_value(struct arena *arena, struct slice text);

/* From and to DynamoDB's typed JSON, such as {"a": {"N": "1"}}. NULL if it is malformed. */
struct value *item_from_wire(struct arena *arena, const struct value *wire);
void item_to_wire(struct buffer *out, const struct value *item);

#endif
