/* Parameters and results, in PostgreSQL's binary format or as text. */
#ifndef TALLY_ENGINES_POSTGRES_CLIENT_VALUES_H
#define TALLY_ENGINES_POSTGRES_CLIENT_VALUES_H

#include <libpq-fe.h>

#include "base/buffer.h"

struct sql_value {
    enum {
        SQL_VALUE_NONE,
        SQL_VALUE_NUMBER,
        SQL_VALUE_TEXT,
        SQL_VALUE_ARRAY,
        SQL_VALUE_NO_MEMORY
    } kind;
    uint64_t big_endian;
    struct slice bytes;
    bool payload; /* an array of bytea with users' events, which no statement's text may hold */
    bool sent;    /* the transaction has that payload already */
};

static inline struct sql_value sql_number(uint64_t number)
{
    return (struct sql_value){.kind = SQL_VALUE_NUMBER, .big_endian = big_endian_u64(number)};
}

static inline struct sql_value sql_text(const char *text)
{
    return (struct sql_value){.kind = SQL_VALUE_TEXT, .bytes = slice_of_text(text)};
}

/* An array under construction. Starts zeroed. A lack of memory is reported when it is sent. */
struct sql_array {
    struct buffer encoded;
    size_t count;
};

/* The server's ids of the element types. */
enum sql_type { SQL_BYTEA = 17, SQL_BIGINT = 20, SQL_STRING = 25 };

void sql_array_add(struct sql_array *array, struct slice element);
void sql_array_add_number(struct sql_array *array, uint64_t number);

/* The array, which is not empty, as a parameter that borrows it. */
struct sql_value sql_array_value(struct sql_array *array, enum sql_type type);

void sql_array_clear(struct sql_array *array);
void sql_array_free(struct sql_array *array);

/* Takes the next element off `*elements`, which starts as sql_array_elements gives it. */
struct slice sql_array_elements(const struct sql_value *array);
struct slice sql_array_take(struct slice *elements);
uint64_t sql_array_take_number(struct slice *elements);

/* Adds the value as a string constant, which reads the same under any of the server's settings. */
void sql_put_literal(struct buffer *out, const struct sql_value *value);

/* A field of a result. Whatever is no bigint, or no number as text, reads as the number 0. */
struct slice sql_bytes_at(const PGresult *result, int row, int column);
uint64_t sql_number_at(const PGresult *result, int row, int column);

/* The rows that an INSERT, UPDATE, DELETE or MERGE changed; 0 for any other statement. */
uint64_t sql_rows_changed(PGresult *result);

/* Adds `text` between two `quote`s, with those inside it doubled. */
void sql_put_quoted(struct buffer *out, const char *text, char quote);

#endif
