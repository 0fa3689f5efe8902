/* The state of a run, which has three stages: a storm of work under faults, a calm in which
 * everything must work again, and the verification. */
#ifndef TALLY_TEST_SIM_RUN_RUN_H
#define TALLY_TEST_SIM_RUN_RUN_H

#include "sim/history/observe.h"
#include "sim/run/simulate.h"
#include "sim/world/fiber.h"
#include "sim/world/process.h"

#define NAMESPACES 2
#define MAX_SITES 40
#define MAX_THREADS 14

enum action {
    ACTION_APPEND,
    ACTION_LARGE_APPEND,
    ACTION_STREAM,
    ACTION_DECIDE,
    ACTION_REPEAT_KEY,
    ACTION_READ,
    ACTION_SUBSCRIBE,
    ACTION_COUNT,
    ACTION_CHECKPOINT,
    ACTION_RECOVER,
    ACTION_CHECK,
    ACTION_KINDS
};

/* What a seed makes of a run. Each seed leaves out most actions and faults, so that the rest meet
 * more often than they would in an even mix. */
struct plan {
    size_t sites;
    size_t threads; /* of each site */
    size_t actions; /* of each thread */
    unsigned weights[ACTION_KINDS];
    size_t flushes; /* of each stream */
    size_t types;
    size_t tags;
    size_t condition_odds; /* one command in so many has a condition */
    bool locks_all;        /* the others have one that only names their tags, so as to lock them */
    int64_t lease_us;
    int64_t longest_rest_us; /* between actions, and within a stream */
    uint64_t first_position;
    bool has_witness; /* the first site only reads */
    bool has_reader;  /* the last site may not write */
    bool short_lived; /* every action has a new handle */
    bool transfers;   /* the run ends with an export and imports */
    bool has_faults;
    unsigned sure_faults; /* a bit for each fault that is not left to chance */
    bool impatient;       /* some calls have short timeouts, or are cancelled */
};

/* A process, and its handle. */
struct site {
    struct run *run;
    struct process *process;
    tally_store *store; /* NULL until it is open */
};

/* An append to be made, which lasts as long as the world. */
struct draft {
    const tally_command *commands;
    size_t command_count;
    tally_append_options options;
};

struct run {
    struct world world;
    struct service service;
    struct network network;
    struct plan plan;
    struct history *history;
    struct activity *activity;

    struct site sites[MAX_SITES];
    void (*work)(struct site *site);
    size_t busy_sites;
    struct transfer *transfer;
    struct continuing *continuing;
    struct counting *counting;
    struct erasures *erasures;
    struct snapshotting *snapshotting;
    struct leasing *leasing;
    struct projecting *projecting;
    uint64_t serial;          /* makes events, keys and resets differ */
    uint64_t newest_position; /* that any client has heard of */
    uint64_t last_acknowledged;
    uint64_t events_acknowledged;
    uint64_t namespace_appends[NAMESPACES]; /* that were acknowledged */
    const struct draft *keyed;              /* the latest append with a key */
    char violation[2 * TALLY_MESSAGE_BYTES];
};

/* Keeps the first violation, and returns false. */
bool run_fail(struct run *run, const char *format, ...) PRINTF_LIKE(2);

/* Whether `status` is TALLY_OK. If not, the run fails because `what` did. */
bool run_require(struct run *run, tally_status status, const char *what, const tally_call *call);

tally_status site_open(struct site *site, const tally_open_options *options, tally_call *call);

/* Fills in the plan and the network's settings. */
void plan_choose(struct run *run, uint64_t seed);
void plan_choose_faults(struct run *run);

/* Runs `work` on each of the first `count` sites, which are new, until all are done. The faults
 * strike for a few leases. */
void run_storm(struct run *run, size_t count, void (*work)(struct site *site));

/* Random input over the plan's few types and tags. It lasts as long as the world. */
enum bulk { BULK_SMALL, BULK_LARGE };
tally_event input_event(struct run *run, const char *type, const char *const *tags, size_t count);
tally_query input_query(struct run *run);
tally_query input_narrow_query(struct run *run);
uint64_t input_position(struct run *run);
tally_command input_command(struct run *run, enum bulk bulk);
struct draft *input_draft(struct run *run, size_t command_count, enum bulk bulk);

/* A condition that always holds, and makes a large append lock these tags and not announce them. */
const tally_condition *input_locking(struct run *run, const char *const *names, size_t count);

/* One event for each type, with every tag. */
tally_command input_sweep(struct run *run);

/* Does one random action. */
void act(struct site *site);

/* Reads whenever a late write has just changed the table, until the other sites are done. */
void act_as_witness(struct site *site);

/* The calm. Each returns false once the run has failed. */
bool calm_demand_progress(struct site *site);
bool calm_demand_delivery(struct site *reader, struct site *writer);
bool calm_demand_independence(struct site *importer, struct site *other);
bool calm_demand_room(struct site *other);
bool calm_demand_recovery(struct site *site);

/* Each of these makes its own dead, idle or slow writer, in a store that has no other. */
bool stalls_demand_bound(struct run *run);
bool stalls_demand_limit_in_a_crowd(struct run *run);
bool stalls_demand_read_only_progress(struct run *run);
bool stalls_demand_patience_with_own_clocks(struct site *other);
bool stalls_demand_slow_progress(struct site *other);

/* Threads of a new process append, or count, while no reply comes, and some of them cancel. */
bool sharing_demand_own_answers(struct run *run);

/* Puts the sequence item back under a live handle. The history does not record it. */
bool restores_demand_refusal_and_repair(struct site *site);

/* In an empty store: counts "usual" beside an import of `export`, in which it is `imported`. */
bool restores_demand_counting(struct site *counter, const struct buffer *export, int64_t imported);

/* Exports the store, and imports it into a new table under faults. The old one is then gone. */
void transfer_under_faults(struct site *source);

/* Makes backups of the store, and continues a copy in a new table under faults. The same. */
void continuations_under_faults(struct site *source);

/* A storm of increments with keys or bounds, or of deletions. The history does not record it. */
void counters_under_faults(struct site *spare);

/* In a new table: a storm of appends, and a projection that only the stream wakes. The old table is
 * then gone, and the history does not record it. */
void waking_under_faults(struct run *run);

/* A storm in namespaces beside the run's store, which the history does not record. */
void namespaces_under_faults(struct site *spare);

/* Storms of clients that take a lease and reset its checkpoint, and of runners that overlap; and
 * in the calm, a holder that is slow and then dies. The history records none of them. */
void leases_under_faults(struct site *spare);
void runners_under_faults(struct site *spare);
bool leases_demand_patience_and_takeover(struct site *spare);

/* In a new table: a storm of erasures, after each of which the table is searched. The old table is
 * then gone, and the history does not record it. */
void erasures_under_faults(struct run *run);

/* The same for one erasure, beside folds that store snapshots of what it erases. */
void snapshots_under_faults(struct run *run);

/* These know how the engine lays out its table. */
void layout_skip_to(struct run *run, uint64_t position);
bool layout_is_open(struct run *run, uint64_t first); /* whether a reservation starts there */
void layout_lose_overflow_bound(struct run *run);
void layout_lose_sequence_item(struct run *run);
void layout_lose_sequence_item_of(struct run *run, const char *namespace_name);
void layout_lose_active_status_items(struct run *run);
bool layout_verify_remnants(struct run *run);

#endif
