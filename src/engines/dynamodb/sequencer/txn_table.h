/* The status items of large transactions. Each is written before anything that names it, is never
 * deleted, and leaves TXN_ACTIVE once, for good. That step is the commit or the abort.
 *
 *     s  the state: "ACTIVE", "COMMITTED" or "ABORTED"
 *     t  the fencing token, which every heartbeat raises
 *     l  the length of the lease, and w, the time of the last heartbeat; both in microseconds
 *     c  present if `w` is by the service's clock (see clock.h)
 *     b  the id of the transaction that it has been waiting for, if any (see deadlock.h)
 *     z  the last position, once committed */
#ifndef TALLY_ENGINES_DYNAMODB_SEQUENCER_TXN_TABLE_H
#define TALLY_ENGINES_DYNAMODB_SEQUENCER_TXN_TABLE_H

#include <pthread.h>

#include "engines/dynamodb/client/builder.h"

#define TXN_TABLE_CACHED 2048

enum txn_state { TXN_UNKNOWN = 0, TXN_ACTIVE, TXN_COMMITTED, TXN_ABORTED };

struct txn_status {
    uint64_t id;
    enum txn_state state;
    uint64_t last;

    /* While active. */
    uint64_t token;
    int64_t lease_us;
    struct stamp stamp;
    uint64_t awaited;
};

struct txn_table {
    struct client *client;
    pthread_mutex_t mutex;
    struct txn_status ended[TXN_TABLE_CACHED]; /* by id */
};

/* Transactions to look up together: want each, look them up, then find each. */
typedef VECTOR(struct txn_status) txn_status_vector;

void txn_table_want(txn_status_vector *txns, uint64_t id); /* ignores 0 and repeats */
tally_status txn_table_look_up(struct txn_table *table, txn_status_vector *txns, struct call *call);
struct txn_status *txn_table_status(const txn_status_vector *txns, uint64_t id); /* or NULL */

/* Whether an item that carries `id`, which is 0 outside large transactions, is visible. */
bool txn_table_committed(const txn_status_vector *txns, uint64_t id);

tally_status txn_table_begin(struct txn_table *table, uint64_t id, int64_t lease_us,
                             struct call *call);

/* Looks them up, and writes an aborted status item for each that has none, as in a restored table.
 */
tally_status txn_table_abort_missing(struct txn_table *table, txn_status_vector *txns,
                                     struct call *call);

/* Stores whom the active transaction `id` waits for, or with 0 that it waits no more. */
tally_status txn_table_set_awaited(struct txn_table *table, uint64_t id, uint64_t awaited,
                                   struct call *call);

/* Each of these changes an active status item, and sets `*txn` to what that then says. A beat
 * renews the lease of `txn->lease_us` from the monotonic time `at_us`. The last aborts only if the
 * token is still `txn->token`. */
tally_status txn_table_beat(struct txn_table *table, struct txn_status *txn, int64_t at_us,
                            struct call *call);
tally_status txn_table_commit(struct txn_table *table, struct txn_status *txn, uint64_t last,
                              struct call *call);
tally_status txn_table_abort(struct txn_table *table, struct txn_status *txn, struct call *call);
tally_status txn_table_abort_expired(struct txn_table *table, struct txn_status *txn,
                                     struct call *call);

#endif
