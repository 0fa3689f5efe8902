/* Items to and from DynamoDB's typed JSON. */
#include "base/base64.h"
#include "sim/model/value.h"

#define MAX_DIGITS 38

static struct value *number_from_text(struct arena *arena, const char *text)
{
    const char *digits = text + (text[0] == '-');
    size_t count = strspn(digits, "0123456789");
    if (count == 0 || count > MAX_DIGITS || digits[count] != '\0') {
        return NULL;
    }
    struct value *value = value_new(arena, VALUE_N);
    for (size_t i = 0; i < count; i++) {
        value->number = value->number * 10 + (digits[i] - '0');
    }
    value->number *= digits == text ? 1 : -1;
    return value;
}

static struct value *scalar_from_wire(struct arena *arena, enum value_kind kind,
                                      const struct value *wire)
{
    if (wire->kind != VALUE_S) {
        return NULL;
    }
    if (kind != VALUE_B) {
        return kind == VALUE_S ? value_copy(arena, wire)
                               : number_from_text(arena, value_text(wire));
    }
    struct buffer bytes = {0};
    struct value *value = base64_decode(&bytes, wire->bytes)
                              ? value_of_bytes(arena, VALUE_B, buffer_slice(&bytes))
                              : NULL;
    buffer_free(&bytes);
    return value;
}

static struct value *value_from_wire(struct arena *arena, const struct value *wrapper);

static struct value *children_from_wire(struct arena *arena, enum value_kind kind,
                                        const struct value *wire)
{
    if (wire->kind != kind) {
        return NULL;
    }
    struct value *parent = value_new(arena, kind);
    struct value **end = &parent->first;
    for (const struct value *each = wire->first; each != NULL; each = each->next) {
        *end = value_from_wire(arena, each);
        if (*end == NULL) {
            return NULL;
        }
        (*end)->name = each->name;
        end = &(*end)->next;
    }
    return parent;
}

static struct value *value_from_wire(struct arena *arena, const struct value *wrapper)
{
    if (wrapper->kind != VALUE_M || value_count(wrapper) != 1) {
        return NULL;
    }
    const struct value *wire = wrapper->first;
    enum value_kind kind = VALUE_S;
    while (kind < VALUE_KIND_COUNT && strcmp(wire->name, value_kind_names[kind]) != 0) {
        kind++;
    }
    switch (kind) {
    case VALUE_S:
    case VALUE_N:
    case VALUE_B:
        return scalar_from_wire(arena, kind, wire);
    case VALUE_BOOL:
        return wire->kind == VALUE_BOOL ? value_copy(arena, wire) : NULL;
    case VALUE_NULL:
        return wire->kind == VALUE_BOOL && wire->number ? value_new(arena, kind) : NULL;
    case VALUE_L:
    case VALUE_M:
        return children_from_wire(arena, kind, wire);
    default:
        return NULL;
    }
}

struct value *item_from_wire(struct arena *arena, const struct value *wire)
{
    return children_from_wire(arena, VALUE_M, wire);
}

static void put_string(struct buffer *out, struct slice text)
{
    buffer_put_byte(out, '"');
    size_t plain = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (text.bytes[i] < ' ' || text.bytes[i] == '"' || text.bytes[i] == '\\') {
            buffer_put(out, text.bytes + plain, i - plain);
            buffer_printf(out, "\\u%04x", text.bytes[i]);
            plain = i + 1;
        }
    }
    buffer_put(out, text.bytes + plain, text.size - plain);
    buffer_put_byte(out, '"');
}

static void put_number(struct buffer *out, number_t number)
{
    char text[MAX_DIGITS];
    size_t at = sizeof text;
    buffer_put_text(out, number < 0 ? "\"-" : "\"");
    for (number = GREATER(number, -number); number > 0 || at == sizeof text; number /= 10) {
        text[--at] = (char)('0' + number % 10);
    }
    buffer_put(out, text + at, sizeof text - at);
    buffer_put_byte(out, '"');
}

static void put_contents(struct buffer *out, const struct value *value);

static void put_wrapped(struct buffer *out, const struct value *value)
{
    buffer_put_text(out, "{\"");
    buffer_put_text(out, value_kind_names[value->kind]);
    buffer_put_text(out, "\":");
    put_contents(out, value);
    buffer_put_byte(out, '}');
}

static void put_children(struct buffer *out, const struct value *parent)
{
    buffer_put_byte(out, parent->kind == VALUE_M ? '{' : '[');
    for (const struct value *child = parent->first; child != NULL; child = child->next) {
        if (parent->kind == VALUE_M) {
            put_string(out, slice_of_text(child->name));
            buffer_put_byte(out, ':');
        }
        put_wrapped(out, child);
        buffer_put(out, ",", child->next != NULL);
    }
    buffer_put_byte(out, parent->kind == VALUE_M ? '}' : ']');
}

static void put_contents(struct buffer *out, const struct value *value)
{
    if (value->kind == VALUE_S) {
        put_string(out, value->bytes);
    } else if (value->kind == VALUE_N) {
        put_number(out, value->number);
    } else if (value->kind == VALUE_B) {
        buffer_put_byte(out, '"');
        base64_encode(out, value->bytes);
        buffer_put_byte(out, '"');
    } else if (value->kind == VALUE_BOOL || value->kind == VALUE_NULL) {
        buffer_put_text(out, value->kind == VALUE_NULL || value->number ? "true" : "false");
    } else {
        put_children(out, value);
    }
}

void item_to_wire(struct buffer *out, const struct value *item)
{
    put_children(out, item);
}
