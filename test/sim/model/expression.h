/* DynamoDB's expressions. They are evaluated as they are read, and always read to the end, so a
 * mistake in one is refused whatever the item holds. */
#ifndef TALLY_TEST_SIM_MODEL_EXPRESSION_H
#define TALLY_TEST_SIM_MODEL_EXPRESSION_H

#include "sim/model/request.h"

#define PATH_MAX_STEPS 8

/* The expressions of one request or action, and the placeholders that they share. */
struct expressions {
    struct request *request;
    const struct value *fields;
    const struct value *names;
    const struct value *values;
    bool *used; /* the names, then the values */

    /* The one being read. */
    const char *at;
    size_t operators;
};

struct expressions expressions_open(struct request *request, const struct value *fields);

/* Refuses placeholders that no expression has used. */
void expressions_close(const struct expressions *expressions);

/* ConditionExpression; true if there is none. `item` may be NULL. */
bool condition_holds(struct expressions *expressions, const struct value *item);

/* Sets `after` and `unfit`. */
void update_apply(struct expressions *expressions, struct write *write);

/* KeyConditionExpression. Each bound may be NULL. */
struct key_range {
    const struct value *partition;
    const struct value *low;
    const struct value *high;
    const struct value *prefix;
    bool excludes_bound;
};

struct key_range key_range_of(struct expressions *expressions);

/* Whether a sort key lies below the range (-1), in it (0) or above it (1). */
int key_range_locate(const struct key_range *range, const struct value *sort);

/* The rest is for the readers of expressions. */

/* A path of map members. Paths into lists are not modelled. */
struct path {
    const char *steps[PATH_MAX_STEPS];
    size_t count;
};

/* False if there is no such field. */
bool read_begin(struct expressions *expressions, const char *field);
void read_end(struct expressions *expressions);

bool read_is_at(struct expressions *expressions, char character);

/* Takes a symbol or a keyword, if that comes next. */
bool read_token(struct expressions *expressions, const char *token);
void read_expected(struct expressions *expressions, const char *token);

/* The same for an operator, and for a function's name with its opening bracket. They are counted.
 */
bool read_operator(struct expressions *expressions, const char *token);
bool read_function(struct expressions *expressions, const char *name);

struct path read_path(struct expressions *expressions);
const struct value *read_value(struct expressions *expressions);

/* Reads a path into paths[index], and refuses it if it overlaps one before. */
void read_new_path(struct expressions *expressions, struct path *paths, size_t index);

/* Room for all the paths of the expression being read. */
struct path *read_path_room(struct expressions *expressions);

/* What the first `count` steps lead to, or NULL. */
struct value *path_follow(const struct path *path, size_t count, const struct value *item);

#endif
