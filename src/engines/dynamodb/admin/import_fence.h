/* The fence of an import on the sequence item. It keeps everyone else out, and comes with a
 * generation that no other fence has had. A continuation's differs: see continuation.c. */
#ifndef TALLY_ENGINES_DYNAMODB_ADMIN_IMPORT_FENCE_H
#define TALLY_ENGINES_DYNAMODB_ADMIN_IMPORT_FENCE_H

#include "engines/dynamodb/dynamodb.h"

struct import_fence {
    struct dynamodb *db;
    uint64_t id; /* 0 for a store that has none */
    uint64_t generation;
    uint64_t transactions; /* that it has numbered */
    uint64_t changes;      /* the store's count of changes of continuations' fences */

    bool continues;
    uint64_t head; /* that a continuation starts from */
};

/* A condition: that count is still :changes. */
#define IMPORT_FENCE_UNCHANGED "(attribute_not_exists(u) OR u = :changes)"

/* Replaces the fence with a new one, which makes void all that was sent under the old. Only a
 * renewal that `keeps_names` leaves those of the latest registers in the item. Errors:
 * TALLY_INVALID if the store is not empty, TALLY_BUSY if the fence is not the store's. */
tally_status import_fence_renew(struct import_fence *fence, bool keeps_names, struct call *call);

/* TALLY_BUSY unless the fence is still the store's. */
tally_status import_fence_verify(const struct import_fence *fence, struct call *call);

/* Lifts the fence and keeps its generation, which commits the import. */
tally_status import_fence_commit(const struct import_fence *fence, uint64_t head,
                                 struct call *call);

/* Lifts the fence and leaves its generation behind. */
tally_status import_fence_abandon(const struct import_fence *fence, struct call *call);

tally_status import_fence_fail_replaced(struct call *call);

/* Starts a transaction that applies only under the fence, and only before any later one of its. It
 * leaves `names`, which may be NULL, in the sequence item. */
void import_fence_begin_transaction(struct request *request, struct import_fence *fence,
                                    const struct buffer *names);

/* Sends and frees it. */
tally_status import_fence_send_transaction(struct request *request,
                                           const struct import_fence *fence, struct call *call);

/* import_registers.c: registers have no generation, so they change in transactions that check the
 * fence. */
tally_status import_fence_write_registers(struct import_fence *fence, enum register_kind kind,
                                          const struct register_page *page, struct call *call);
tally_status import_fence_remove_registers(struct import_fence *fence, enum register_kind kind,
                                           const struct register_page *page, struct call *call);

/* Waits until the last transaction on registers of the fence's predecessor is applied whole. */
tally_status import_fence_await_registers(struct import_fence *fence, struct call *call);

tally_status import_fence_refuse_registers(struct import_fence *fence,
                                           struct call *call); /* if the store has any */

/* Renews the fence, so that no late write can follow, and deletes every register. The caller
 * changes the fence once more, so that no late deletion can. */
tally_status import_fence_discard_registers(struct import_fence *fence, struct call *call);

#endif
