/* One request inside the model, and what its operations share. All its memory is scratch, so a
 * refusal can jump straight out. */
#ifndef TALLY_TEST_SIM_MODEL_REQUEST_H
#define TALLY_TEST_SIM_MODEL_REQUEST_H

#include <setjmp.h>

#include "sim/model/service.h"

#define MAX_ITEM_BYTES (400 * KIB)

struct request {
    struct service *service;
    struct world *world;
    struct table *table;
    struct arena *scratch;
    struct slice text;
    const struct value *body;
    struct answer *answer;
    struct buffer *out; /* the answer's body, after its opening brace */
    double read_units;
    double write_units;
    jmp_buf refusal;
};

/* Starts a member of the answer, whose value the caller then writes. */
void reply_member(struct request *request, const char *name);
void reply_item(struct request *request, const char *name, const struct value *item);

/* Turns the answer into an error. More members may follow. */
void reply_error(struct request *request, const char *exception, const char *message);

_Noreturn void refuse(struct request *request, const char *exception, const char *message);
_Noreturn void refuse_throttled(struct request *request);
_Noreturn void refuse_invalid(struct request *request, const char *format, ...) PRINTF_LIKE(2);

/* Refuses any member that is not among `names`, each of which is followed by a space. */
void allow_fields(struct request *request, const struct value *object, const char *names);

const struct value *optional_field(struct request *request, const struct value *object,
                                   const char *name, enum value_kind kind);
const struct value *required_field(struct request *request, const struct value *object,
                                   const char *name, enum value_kind kind);

/* The index of a text field's value among `choices`, which end with NULL; 0 if it is missing. */
size_t choice_field(struct request *request, const struct value *object, const char *name,
                    const char *const *choices);

/* A list of 1 to `most` elements. */
const struct value *list_field(struct request *request, const struct value *object,
                               const char *name, size_t most);

struct value *item_field(struct request *request, const struct value *object, const char *name);

void require_table(struct request *request, const char *name);
void require_table_field(struct request *request, const struct value *object);

/* What a batch asks of the table. */
const struct value *batch_field(struct request *request);

struct key key_of_item(struct request *request, const struct value *item);
struct key key_from_wire(struct request *request, const struct value *wire);
struct value *key_to_item(struct request *request, struct key key);
void require_key_part(struct request *request, const struct value *part, bool is_sort);

/* Refuses keys[index] if it is among those before it. */
void require_new_key(struct request *request, const struct key *keys, size_t index);

/* Capacity. Ask whether a partition has room, then charge it. */
enum usage { USAGE_READ, USAGE_WRITE };
double capacity_units(enum usage usage, size_t bytes);
bool capacity_admits(struct request *request, struct key key, enum usage usage);
void capacity_charge(struct request *request, struct key key, enum usage usage, double units);

/* A write as it would turn out now. */
enum write_kind { WRITE_PUT, WRITE_UPDATE, WRITE_DELETE, WRITE_CHECK };

struct write {
    struct slot *slot;
    const struct value *before;
    const struct value *after;

    bool allowed;       /* by its condition */
    bool returns_stale; /* if not, whether the error carries the item */
    const char *unfit;  /* why an update cannot be applied to this item, or NULL */
    double units;
};

struct write write_plan(struct request *request, enum write_kind kind, const struct value *fields);

/* A copy of `after` that lasts, or NULL. */
const struct value *write_result(struct request *request, const struct write *write);

void require_consistent_read(struct request *request, const struct value *fields);

/* The item or NULL. It is charged at `price` times the usual. */
const struct value *read_item(struct request *request, struct key key, double price);

typedef void operation_fn(struct request *request);
operation_fn create_table, describe_table;
operation_fn get_item, batch_get_item, query, scan;
operation_fn put_item, update_item, delete_item, batch_write_item;
operation_fn transact_get_items, transact_write_items;

#endif
