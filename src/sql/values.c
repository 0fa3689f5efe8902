#include "sql/values.h"

#include "base/text.h"

/* Dimensions, whether there are nulls, the element type, the length, the first index. */
#define HEADER_WORDS 5

void sql_array_add(struct sql_array *array, struct slice element)
{
    if (array->count++ == 0) {
        buffer_extend(&array->encoded, HEADER_WORDS * sizeof(uint32_t));
    }
    uint32_t size = htobe32((uint32_t)element.size);
    buffer_put(&array->encoded, &size, sizeof size);
    buffer_put(&array->encoded, element.bytes, element.size);
}

void sql_array_add_number(struct sql_array *array, uint64_t number)
{
    number = htobe64(number);
    sql_array_add(array, (struct slice){(const uint8_t *)&number, sizeof number});
}

struct sql_value sql_array_value(struct sql_array *array, enum sql_type type)
{
    assert(array->count > 0);
    if (array->encoded.failed) {
        return (struct sql_value){SQL_VALUE_NO_MEMORY};
    }
    uint32_t header[HEADER_WORDS] = {htobe32(1), 0, htobe32(type), htobe32((uint32_t)array->count),
                                     htobe32(1)};
    memcpy(array->encoded.bytes, header, sizeof header);
    return (struct sql_value){SQL_VALUE_BYTES, 0, buffer_slice(&array->encoded)};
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

struct slice sql_bytes_at(const PGresult *result, int row, int column)
{
    return (struct slice){(const uint8_t *)PQgetvalue(result, row, column),
                          (size_t)PQgetlength(result, row, column)};
}

uint64_t sql_number_at(const PGresult *result, int row, int column)
{
    struct slice field = sql_bytes_at(result, row, column);
    uint64_t number = 0;
    if (field.size == sizeof number) {
        memcpy(&number, field.bytes, sizeof number);
    }
    return be64toh(number);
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
