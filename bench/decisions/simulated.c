/* The work of work.h on the simulator's model of DynamoDB, with the timings of ../simulated.c. */
#include "decisions/work.h"
#include "sim/world/fiber.h"
#include "sim/world/process.h"
#include "support/measure.h"

static struct world world = {.chance = 1};
static struct service service = {&world, .transaction_us = 10 * MILLISECOND_US,
                                 .partition_write_units = 1000, .partition_read_units = 3000,
                                 .partitions = WARM_PARTITIONS};
static struct network network = {&world, &service, .fastest_us = 2000, .slowest_us = 3000};

struct client {
    struct job *job;
    bool initialize;
    struct fiber *fiber;
};

static void run_client(void *context)
{
    const struct client *client = context;
    struct job *job = client->job;
    tally_store *store = NULL;
    tally_open_options options = TALLY_OPEN_OPTIONS(.initialize = client->initialize);
    require_ok(process_open_store(process_new(&network), "", &options, &store, &job->call),
               &job->call);
    job->run(job, store);
    tally_close(store);
}

static void run_jobs(struct board *board, bool initialize)
{
    struct client clients[MOST_JOBS];
    size_t count = board->count;
    for (size_t i = 0; i < count; i++) {
        clients[i] = (struct client){&board->jobs[i], initialize};
        clients[i].fiber = fiber_start(&world, run_client, &clients[i]);
    }
    for (size_t i = 0; i < count; i++) {
        fiber_join(clients[i].fiber);
    }
}

static void run_all(void *board)
{
    measure_decisions(board, run_jobs);
}

int main(void)
{
    static struct board board;
    REQUIRE(fiber_run_world(&world, run_all, &board, NEVER_US));
    service_free(&service);
    world_free(&world);
    return 0;
}
