/* The DynamoDB engine against the simulator's model of the service, on virtual time: requests take
 * 5 ms, transactions 15 ms, and a partition takes 1,000 write and 3,000 read units a second.
 *
 * Every append creates an entity of its own, on condition that it is new. The results are:
 *
 *     shared     one process whose 256 threads append as fast as they can
 *     peak       200 processes of one thread, at the offered load that gets the most done
 *     overload   the same, offered twice that throughput
 *     new_table  as peak, on the 4 partitions of a new table
 *     namespaces 640 processes of one thread, spread over 32 namespaces
 *
 * All but new_table have a table of WARM_PARTITIONS. An argument chooses one of the last two, or
 * with "log" the first three. */
#include <stdio.h>
#include <string.h>

#include "sim/world/fiber.h"
#include "sim/world/process.h"
#include "support/data.h"
#include "support/measure.h"

#define MAX_THREADS 256
#define SEPARATE_CLIENTS 200
#define LOAD_STEP 50

#define NAMESPACES 32
#define CLIENTS_OF_NAMESPACE 20
#define NAMESPACES_LOAD 12000
#define MAX_WRITERS (NAMESPACES * CLIENTS_OF_NAMESPACE)

/* Long enough to use up a partition's burst allowance, and for backoffs to spread. */
#define WARM_UP_US (4 * SECOND_US)
#define MEASURED_US (6 * SECOND_US)

/* Scatters consecutive appends over the regions. */
#define ENTITY_STRIDE 7919

struct load {
    size_t processes;
    size_t threads;    /* of each */
    double offered;    /* appends a second, or 0 for as many as possible */
    size_t namespaces; /* or 0 for the unnamed store */
    bool new_table;
};

struct result {
    struct load load;
    double rate;
    double write_units; /* for each append, refused writes included */
    uint64_t failures;
    struct latencies latencies;
};

struct trial {
    struct world world;
    struct service service;
    struct network network;
    struct result *result;
    int64_t start_us; /* of the measurement */
    uint64_t begun;
    uint64_t stored;
    uint64_t measured;
};

struct writer {
    struct trial *trial;
    tally_store *store;
};

static bool append_one(struct writer *writer)
{
    struct trial *trial = writer->trial;
    uint64_t serial = trial->begun++;
    char tag[TAG_BYTES];
    struct bench_event data = data_event(serial * ENTITY_STRIDE, serial, tag);
    tally_event event = {data.type, data.tags, 2, data.payload, PAYLOAD_BYTES};
    tally_query_item item = {.tags = data.tags, .tag_count = 1};
    tally_condition unused = {.query = {&item, 1}};
    tally_call call = TALLY_CALL();
    tally_status status =
        tally_append(writer->store, &(tally_command){&event, 1, &unused}, 1, NULL, NULL, &call);
    if (status != TALLY_BUSY) {
        require_ok(status, &call);
    }
    return status == TALLY_OK;
}

/* A writer that has fallen behind its schedule sends without a pause until it has caught up. */
static void write_until_done(void *context)
{
    struct writer *writer = context;
    struct trial *trial = writer->trial;
    struct world *world = &trial->world;
    const struct load *load = &trial->result->load;
    int64_t mean_gap_us =
        load->offered == 0 ? 0 : (int64_t)((double)load->processes * SECOND_US / load->offered);
    int64_t end_us = trial->start_us + MEASURED_US;
    int64_t due_us = world->now_us + world_between(world, 0, mean_gap_us);
    for (; GREATER(due_us, world->now_us) < end_us;
         due_us += world_between(world, 0, 2 * mean_gap_us)) {
        fiber_sleep(due_us - world->now_us);
        int64_t began_us = world->now_us;
        bool stored = append_one(writer);
        trial->stored += stored;
        trial->result->failures += !stored;
        if (stored && world->now_us >= trial->start_us && world->now_us < end_us) {
            trial->measured++;
            latencies_add(&trial->result->latencies, (world->now_us - began_us) * 1000);
        }
    }
}

static tally_store *open_store(struct trial *trial, size_t number, bool initialize)
{
    char settings[64] = "";
    size_t namespaces = trial->result->load.namespaces;
    if (namespaces > 0) {
        snprintf(settings, sizeof settings, "&namespace=tenant-%zu", number % namespaces);
    }
    tally_call call = TALLY_CALL();
    tally_store *store = NULL;
    require_ok(process_open_store(process_new(&trial->network), settings,
                                  &TALLY_OPEN_OPTIONS(.initialize = initialize), &store, &call),
               &call);
    return store;
}

static void measure_window(struct trial *trial)
{
    fiber_sleep(trial->start_us - trial->world.now_us);
    double units_before = trial->service.billed.write_units;
    fiber_sleep(MEASURED_US);
    trial->result->rate = (double)trial->measured * SECOND_US / MEASURED_US;
    trial->result->write_units =
        (trial->service.billed.write_units - units_before) / (double)trial->measured;
}

static uint64_t count_sound_events(struct trial *trial, size_t number)
{
    tally_store *store = open_store(trial, number, false);
    trial->service.partition_read_units = 0;
    tally_call call = TALLY_CALL();
    tally_check_report report;
    require_ok(tally_check(store, NULL, &report, &call), &call);
    tally_close(store);
    return report.events;
}

static void run_trial(void *context)
{
    struct trial *trial = context;
    const struct load load = trial->result->load;
    size_t count = load.processes * load.threads;
    size_t stores = GREATER(load.namespaces, 1);
    for (size_t i = 0; i < stores; i++) {
        tally_close(open_store(trial, i, true));
    }
    struct writer writers[MAX_WRITERS];
    struct fiber *fibers[MAX_WRITERS];
    for (size_t i = 0; i < count; i++) {
        bool opens = i % load.threads == 0;
        writers[i] =
            (struct writer){trial, opens ? open_store(trial, i, false) : writers[i - 1].store};
    }
    trial->start_us = trial->world.now_us + WARM_UP_US;
    for (size_t i = 0; i < count; i++) {
        fibers[i] = fiber_start(&trial->world, write_until_done, &writers[i]);
    }
    measure_window(trial);
    for (size_t i = 0; i < count; i++) {
        fiber_join(fibers[i]);
    }
    for (size_t i = 0; i < count; i += load.threads) {
        tally_close(writers[i].store);
    }
    uint64_t events = 0;
    for (size_t i = 0; i < stores; i++) {
        events += count_sound_events(trial, i);
    }
    REQUIRE(events == trial->stored);
}

static struct result measure(struct load load)
{
    struct result result = {load};
    struct trial trial = {
        .world = {.chance = 1},
        .service = {&trial.world, .transaction_us = 10 * MILLISECOND_US,
                    .partition_write_units = 1000, .partition_read_units = 3000,
                    .partitions = load.new_table ? NEW_TABLE_PARTITIONS : WARM_PARTITIONS},
        .network = {&trial.world, &trial.service, .fastest_us = 2000, .slowest_us = 3000},
        .result = &result};
    REQUIRE(fiber_run_world(&trial.world, run_trial, &trial, NEVER_US));
    service_free(&trial.service);
    world_free(&trial.world);
    return result;
}

/* Raises the load until a tenth of it goes undone. */
static struct result find_peak(bool new_table)
{
    struct result best = {0};
    for (int offered = (new_table ? 3 : 7) * LOAD_STEP;; offered += LOAD_STEP) {
        struct result result =
            measure((struct load){SEPARATE_CLIENTS, 1, offered, .new_table = new_table});
        best = result.rate > best.rate ? result : best;
        if (result.rate < 0.9 * offered) {
            return best;
        }
    }
}

static void print_result(const char *name, const struct result *result)
{
    printf("{\"name\":\"%s\",\"rate\":%.1f,\"p50_us\":%.1f,\"p99_us\":%.1f,\"write_units\":%.2f,"
           "\"offered\":%.1f,\"failures\":%zu}\n",
           name, result->rate, latencies_percentile_us(&result->latencies, 50),
           latencies_percentile_us(&result->latencies, 99), result->write_units,
           result->load.offered, (size_t)result->failures);
}

static void measure_one_log(void)
{
    struct result shared = measure((struct load){1, MAX_THREADS});
    print_result("shared", &shared);
    struct result peak = find_peak(false);
    print_result("peak", &peak);
    struct result overload = measure((struct load){SEPARATE_CLIENTS, 1, 2 * peak.rate});
    print_result("overload", &overload);
}

int main(int argc, char **argv)
{
    const char *only = argc > 1 ? argv[1] : NULL;
    data_init();
    if (only == NULL || strcmp(only, "log") == 0) {
        measure_one_log();
    }
    if (only == NULL || strcmp(only, "new_table") == 0) {
        struct result fresh = find_peak(true);
        print_result("new_table", &fresh);
    }
    if (only == NULL || strcmp(only, "namespaces") == 0) {
        struct result spread = measure((struct load){MAX_WRITERS, 1, NAMESPACES_LOAD, NAMESPACES});
        print_result("namespaces", &spread);
    }
    return 0;
}
