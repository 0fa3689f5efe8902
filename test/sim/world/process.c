#include "sim/world/process.h"

#include <stdlib.h>

#include "core/store.h"
#include "sim/world/fiber.h"

#define HOUR_US (3600 * SECOND_US)

static struct process *process_of(const struct host *host)
{
    return CONTAINER_OF(host, struct process, host);
}

static struct world *world_of(const struct host *host)
{
    return process_of(host)->network->world;
}

static int64_t now_us(const struct host *host)
{
    const struct process *process = process_of(host);
    int64_t passed_us = world_of(host)->now_us - process->clock_set_us;
    return process->clock_us + passed_us * process->clock_percent / 100;
}

static int64_t wall_us(const struct host *host)
{
    return WORLD_EPOCH_US + world_of(host)->now_us + process_of(host)->wall_error_us;
}

static uint64_t random_bits(const struct host *host)
{
    return world_random(world_of(host));
}

static void sit_out_pause(struct process *process)
{
    const struct world *world = process->network->world;
    while (world->now_us < process->paused_until_us) {
        fiber_sleep(process->paused_until_us - world->now_us);
    }
}

/* When the process's clock will show `until_us`, if it keeps its pace. */
static int64_t world_time_of(const struct host *host, int64_t until_us)
{
    if (until_us == NEVER_US) {
        return NEVER_US;
    }
    int64_t left_us = LESSER(GREATER(until_us, now_us(host)) - now_us(host), HOUR_US);
    return world_of(host)->now_us + left_us * 100 / process_of(host)->clock_percent;
}

static bool wait_for(const struct host *host, struct parker *parker, int64_t until_us)
{
    bool rang = false;
    do {
        rang = fiber_wait(parker, world_time_of(host, until_us));
        sit_out_pause(process_of(host));
    } while (!rang && now_us(host) < until_us);
    return rang;
}

static void ring(const struct host *host, struct parker *parker)
{
    fiber_unpark(parker);
}

static struct thread *start(const struct host *host, void (*run)(void *), void *argument)
{
    return (struct thread *)fiber_start(world_of(host), run, argument);
}

static void join(const struct host *host, struct thread *thread)
{
    fiber_join((struct fiber *)thread);
    sit_out_pause(process_of(host));
}

static void set_clocks(struct process *process, int64_t percent, int64_t wall_error_us)
{
    process->clock_us = now_us(&process->host);
    process->clock_set_us = process->network->world->now_us;
    process->clock_percent = percent;
    process->wall_error_us = wall_error_us;
}

static void suffer_faults(struct process *process)
{
    struct world *world = process->network->world;
    if (world_strikes(world, FAULT_CLOCK_CHANGE)) {
        static const int64_t percents[] = {50, 100, 110, 400, 2000};
        int64_t error_us = HOUR_US >> (2 * world_below(world, 4));
        int64_t percent = percents[world_below(world, COUNT_OF(percents))];
        set_clocks(process, percent, world_between(world, -error_us, error_us));
    }
    if (world_strikes(world, FAULT_PAUSE)) {
        process->paused_until_us = world->now_us + world_delay_us(world);
    }
    if (world_strikes(world, FAULT_OUTAGE)) {
        process->offline_until_us = world->now_us + world_delay_us(world);
    }
    process->dead = world_strikes(world, FAULT_DEATH);
}

static bool is_write(const struct http_request *request)
{
    const char *operation = strchr(http_header(request, "X-Amz-Target"), '.') + 1;
    return strstr(operation, "Item") != NULL && strstr(operation, "Get") == NULL;
}

static tally_status deny(struct http_exchange *exchanges, size_t count, struct call *call)
{
    for (size_t i = 0; i < count; i++) {
        exchanges[i].reply.outcome = HTTP_ANSWERED;
        exchanges[i].reply.status = 400;
        buffer_printf(&exchanges[i].reply.body, "{\"__type\":\"#AccessDeniedException\"}");
    }
    return call_sleep(call, MILLISECOND_US);
}

static tally_status run_exchanges(struct http *http, struct http_exchange *exchanges, size_t count,
                                  struct call *call)
{
    struct process *process = CONTAINER_OF(http, struct process, http);
    if (process->dead || process->network->world->now_us < process->offline_until_us) {
        for (size_t i = 0; i < count; i++) {
            snprintf(exchanges[i].reply.failure, sizeof exchanges[i].reply.failure, "offline");
            exchanges[i].reply.lasting = process->dead;
        }
        return call_sleep(call, MILLISECOND_US);
    }
    if (process->read_only && is_write(&exchanges[0].request)) {
        return deny(exchanges, count, call);
    }
    if (process->slowness_us > 0) {
        fiber_sleep(process->slowness_us);
    }
    suffer_faults(process);
    process->dead |= process->sends_left > 0 && --process->sends_left == 0;
    tally_status status = network_run(process->network, process->number, exchanges, count, call);
    for (size_t i = 0; i < count; i++) {
        struct http_reply *reply = &exchanges[i].reply;
        reply->date_us = process->ignores_dates ? 0 : reply->date_us;
        process->refusals += reply->outcome == HTTP_ANSWERED && reply->status == 400;
    }
    return status;
}

struct process *process_new(struct network *network)
{
    struct world *world = network->world;
    struct process *process = world_allocate(world, sizeof *process);
    *process = (struct process){
        .host = {now_us, wall_us, wall_us, random_bits, wait_for, ring, start, join,
                 &process->http},
        .number = ++network->process_count,
        .http = {run_exchanges},
        .network = network,
        .clock_us = world_between(world, SECOND_US, 1000 * HOUR_US),
        .clock_percent = 100,
    };
    return process;
}

void process_heal(struct process *process)
{
    process->paused_until_us = 0;
    process->offline_until_us = 0;
    set_clocks(process, 100, 0);
}

/* The engine signs its requests, and must find these keys before anybody's real ones. */
static void use_dummy_credentials(void)
{
    setenv("AWS_ACCESS_KEY_ID", "test", true);
    setenv("AWS_SECRET_ACCESS_KEY", "test", true);
    setenv("AWS_EC2_METADATA_DISABLED", "true", true);
    setenv("AWS_CONFIG_FILE", "/dev/null", true);
    setenv("AWS_SHARED_CREDENTIALS_FILE", "/dev/null", true);
    unsetenv("AWS_SESSION_TOKEN");
    unsetenv("AWS_PROFILE");
}

tally_status process_open_store(struct process *process, const char *settings,
                                const tally_open_options *options, tally_store **store,
                                tally_call *call)
{
    use_dummy_credentials();
    char url[256];
    snprintf(url, sizeof url, "dynamodb://events?region=us-east-1&endpoint=http://model.invalid%s",
             settings);
    return store_open_on(&process->host, url, options, store, call);
}
