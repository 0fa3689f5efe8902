#include "engines/postgres/client/values.h"

#include <arpa/inet.h>
#include <inttypes.h>

#include "base/text.h"

/* Dimensions, whether there are nulls, the element type, the length, the first index. */
#define HEADER_WORDS 5

void sql_array_add(struct sql_array *array, struct slice element)
{
    if (array->count++ == 0) {
        buffer_extend(&array->encoded, HEADER_WORDS * sizeof(uint32_t));
    }
    uint32_t size = htonl((uint32_t)element.size);
    buffer_put(&array->encoded, &size, sizeof size);
    buffer_put(&array->encoded, element.bytes, element.size);
}

void sql_array_add_number(struct sql_array *array, uint64_t number)
{
    number = big_endian_u64(number);
    sql_array_add(array, (struct slice){(const uint8_t *)&number, sizeof number});
}

struct sql_value sql_array_value(struct sql_array *array, enum sql_type type)
{
    assert(array->count > 0);
    if (array->encoded.failed) {
        return (struct sql_value){.kind = SQL_VALUE_NO_MEMORY};
    }
    uint32_t header[HEADER_WORDS] = {htonl(1), 0, htonl(type), htonl((uint32_t)array->count),
                                     htonl(1)};
    memcpy(array->encoded.bytes, header, sizeof header);
    return (struct sql_value){.kind = SQL_VALUE_ARRAY, .bytes = buffer_slice(&array->encoded)};
}

void sql_array_clear(struct sql_array *array)
{
    buffer_clear(&array->encoded);
    array->count = 0;
}

void sql_array_free(struct sql_array *array)
{
    buffer_free(&array->encoded);
    array->count = 0;
}

static uint32_t word_at(const uint8_t *bytes, size_t index)
{
    uint32_t word;
    memcpy(&word, bytes + index * sizeof word, sizeof word);
    return ntohl(word);
}

struct slice sql_array_elements(const struct sql_value *array)
{
    assert(array->kind == SQL_VALUE_ARRAY);
    size_t header = HEADER_WORDS * sizeof(uint32_t);
    return (struct slice){array->bytes.bytes + header, array->bytes.size - header};
}

struct slice sql_array_take(struct slice *elements)
{
    struct slice element = {elements->bytes + sizeof(uint32_t), word_at(elements->bytes, 0)};
    elements->bytes = element.bytes + element.size;
    elements->size -= sizeof(uint32_t) + element.size;
    return element;
}

uint64_t sql_array_take_number(struct slice *elements)
{
    uint64_t number;
    memcpy(&number, sql_array_take(elements).bytes, sizeof number);
    return big_endian_u64(number);
}

static void put_number(struct buffer *out, const void *big_endian)
{
    uint64_t number;
    memcpy(&number, big_endian, sizeof number);
    buffer_printf(out, "%" PRId64, (int64_t)big_endian_u64(number));
}

static void put_hex(struct buffer *out, struct slice bytes)
{
    uint8_t *digits = bytes.size == 0 ? NULL : buffer_extend(out, 2 * bytes.size);
    for (size_t i = 0; digits != NULL && i < bytes.size; i++) {
        digits[2 * i] = (uint8_t) "0123456789abcdef"[bytes.bytes[i] >> 4];
        digits[2 * i + 1] = (uint8_t) "0123456789abcdef"[bytes.bytes[i] & 15];
    }
}

/* Within E'', and if it is an `element`, within an array's double quotes too. */
static void put_escaped(struct buffer *out, struct slice text, bool element)
{
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = text.bytes[i];
        if (element && (byte == '\\' || byte == '"')) {
            buffer_put_text(out, "\\\\");
        }
        if (byte == '\\' || byte == '\'') {
            buffer_put(out, &byte, 1);
        }
        buffer_put(out, &byte, 1);
    }
}

static void put_array(struct buffer *out, const struct sql_value *array)
{
    enum sql_type type = word_at(array->bytes.bytes, 2);
    const char *before = "{";
    for (struct slice elements = sql_array_elements(array); elements.size > 0; before = ",") {
        struct slice element = sql_array_take(&elements);
        buffer_put_text(out, before);
        if (type == SQL_BIGINT) {
            put_number(out, element.bytes);
        } else if (type == SQL_BYTEA) {
            buffer_put_text(out, "\\\\\\\\x");
            put_hex(out, element);
        } else {
            buffer_put_text(out, "\"");
            put_escaped(out, element, true);
            buffer_put_text(out, "\"");
        }
    }
    buffer_put_text(out, "}");
}

void sql_put_literal(struct buffer *out, const struct sql_value *value)
{
    buffer_put_text(out, "E'");
    if (value->kind == SQL_VALUE_NUMBER) {
        put_number(out, &value->big_endian);
    } else if (value->kind == SQL_VALUE_ARRAY) {
        put_array(out, value);
    } else {
        put_escaped(out, value->bytes, false);
    }
    buffer_put_text(out, "'");
}

struct slice sql_bytes_at(const PGresult *result, int row, int column)
{
    return (struct slice){(const uint8_t *)PQgetvalue(result, row, column),
                          (size_t)PQgetlength(result, row, column)};
}

uint64_t sql_number_at(const PGresult *result, int row, int column)
{
    struct slice field = sql_bytes_at(result, row, column);
    if (PQfformat(result, column) == 0) {
        int64_t parsed = 0;
        return field.size > 0 && text_to_i64((const char *)field.bytes, &parsed) ? (uint64_t)parsed
                                                                                 : 0;
    }
    uint64_t number = 0;
    if (field.size == sizeof number) {
        memcpy(&number, field.bytes, sizeof number);
    }
    return big_endian_u64(number);
}

uint64_t sql_rows_changed(PGresult *result)
{
    static const char *const verbs[] = {"INSERT", "UPDATE", "DELETE", "MERGE"};
    uint64_t count = 0;
    for (size_t i = 0; i < COUNT_OF(verbs) && result != NULL; i++) {
        if (strncmp(PQcmdStatus(result), verbs[i], strlen(verbs[i])) == 0) {
            text_to_u64(PQcmdTuples(result), &count);
        }
    }
    return count;
}

void sql_put_quoted(struct buffer *out, const char *text, char quote)
{
    buffer_put(out, &quote, 1);
    for (; *text != '\0'; text++) {
        if (*text == quote) {
            buffer_put(out, &quote, 1);
        }
        buffer_put(out, text, 1);
    }
    buffer_put(out, &quote, 1);
}
