#include "engines/postgres/source.h"

#include <inttypes.h>
#include <unistd.h>

/* The parameters of a statement that prefetches. */
enum { TERMS, BOUNDS, ROWS };

struct fetch {
    struct group_job job;
    struct sql_page *page;
    struct sql_step step;
    size_t term_count;
    int64_t deadline_us;
    bool given_back;
};

/* The fetches that one statement serves. The first is the leader's. */
struct sharing {
    struct group *queue;
    struct fetch *members[SQL_MOST_TERMS_WITH_PREFETCH];
    size_t count;
    size_t term_count;
    struct call *call; /* the leader's */
};

/* A server on this machine can run no more statements at once than it has processors. Any other may
 * be large or far away, so only those reads share that would wait for a connection anyway. */
void sql_readers_open(struct sql_readers *readers, struct sql_pool *pool, const struct host *host)
{
    const struct sql_server *server = &pool->server;
    size_t leaders = server->config.pool_size;
    if (atomic_load(&server->is_local) && !atomic_load(&server->pooled) &&
        !server->config.dsql_rules) {
        long processors = sysconf(_SC_NPROCESSORS_ONLN);
        leaders = LESSER(leaders, (size_t)GREATER(processors, 2));
    }
    readers->pool = pool;
    group_init(&readers->queue, host, (unsigned)leaders);
}

void sql_readers_close(struct sql_readers *readers)
{
    group_destroy(&readers->queue);
}

static bool wants_to_leave(const struct fetch *fetch, const struct call *leader)
{
    return atomic_load(&fetch->job.cancelled) || call_now_us(leader) >= fetch->deadline_us;
}

static bool fits(void *context, const struct group_job *job)
{
    const struct sharing *sharing = context;
    const struct sql_step *step = &sharing->members[0]->step;
    const struct fetch *fetch = CONTAINER_OF(job, struct fetch, job);
    return fetch->step.statement == step->statement &&
           fetch->step.values[ROWS].big_endian == step->values[ROWS].big_endian &&
           sharing->term_count + fetch->term_count <= SQL_MOST_TERMS_WITH_PREFETCH &&
           !wants_to_leave(fetch, sharing->call);
}

/* A member cannot leave while it is taken, so the statement is given up for it. */
static bool is_abandoned(void *context)
{
    const struct sharing *sharing = context;
    const struct call *call = sharing->call;
    bool abandoned = call->cancelled != NULL && call->cancelled(call->context);
    for (size_t i = 1; i < sharing->count; i++) {
        abandoned |= wants_to_leave(sharing->members[i], call);
    }
    return abandoned;
}

static struct sql_value join_arrays(const struct sharing *sharing, size_t parameter,
                                    struct sql_array *joined)
{
    for (size_t i = 0; i < sharing->count; i++) {
        struct slice elements = sql_array_elements(&sharing->members[i]->step.values[parameter]);
        while (elements.size > 0) {
            sql_array_add(joined, sql_array_take(&elements));
        }
    }
    return sql_array_value(joined, SQL_BIGINT);
}

static tally_status fetch_all(struct sql_connection *connection, struct sharing *sharing,
                              struct sql_page *all)
{
    struct sql_array terms = {0};
    struct sql_array bounds = {0};
    struct sql_step step = sharing->members[0]->step;
    step.values[TERMS] = join_arrays(sharing, TERMS, &terms);
    step.values[BOUNDS] = join_arrays(sharing, BOUNDS, &bounds);

    struct call *call = sharing->call;
    struct call shared;
    call_init(&shared, call->host, call->timeout_us);
    shared.cancelled = is_abandoned;
    shared.context = sharing;
    connection->call = &shared;
    tally_status status = sql_page_fetch(all, connection, step);
    connection->call = call;
    cost_add(&call->cost, &shared.cost);
    sql_array_free(&terms);
    sql_array_free(&bounds);
    if (status == TALLY_CANCELLED && call_check_cancelled(call) == TALLY_OK) {
        connection->transient = true;
        return call_fail(call, TALLY_BUSY, "the server did not answer");
    }
    return status == TALLY_OK ? status : call_fail(call, status, "%s", shared.message);
}

/* Members are taken before the statement is sent, so its snapshot is later than their calls. They
 * share no failure: each goes back to the queue. The leader then tries alone, so that members who
 * leave cannot keep it from an answer. */
static tally_status lead(struct sql_connection *connection, void *context)
{
    struct sharing *sharing = context;
    struct fetch *own = sharing->members[0];
    const bool is_first = sharing->count == 0;
    sharing->count = 1;
    sharing->term_count = own->term_count;
    for (struct group_job *job;
         is_first && (job = group_take_if(sharing->queue, fits, sharing)) != NULL;) {
        struct fetch *fetch = CONTAINER_OF(job, struct fetch, job);
        sharing->members[sharing->count++] = fetch;
        sharing->term_count += fetch->term_count;
    }
    if (sharing->count == 1) {
        return sql_page_fetch(own->page, connection, own->step);
    }
    struct sql_page all = {0};
    tally_status status = fetch_all(connection, sharing, &all);
    size_t before = sharing->term_count;
    for (size_t i = sharing->count; i-- > 0;) {
        struct fetch *fetch = sharing->members[i];
        before -= fetch->term_count;
        if (status == TALLY_OK) {
            status = sql_page_copy(fetch->page, &all, before, fetch->term_count, sharing->call);
        }
        if (fetch != own && status == TALLY_OK) {
            group_finish(sharing->queue, &fetch->job, TALLY_OK);
        } else if (fetch != own) {
            fetch->given_back = true;
            group_give_back(sharing->queue, &fetch->job);
        }
    }
    sql_page_free(&all);
    return status;
}

static tally_status fetch_shared(struct sql_readers *readers, struct fetch *fetch,
                                 struct call *call)
{
    for (struct slice terms = sql_array_elements(&fetch->step.values[TERMS]); terms.size > 0;
         sql_array_take(&terms)) {
        fetch->term_count++;
    }
    fetch->deadline_us = call_deadline_us(call);
    tally_status status = group_join(&readers->queue, &fetch->job, call);
    if (status == TALLY_OK && fetch->job.leads && fetch->given_back &&
        wants_to_leave(fetch, call)) {
        group_leave(&readers->queue);
        status = atomic_load(&fetch->job.cancelled) ? call_fail(call, TALLY_CANCELLED, "cancelled")
                                                    : TALLY_BUSY;
    }
    if (status == TALLY_BUSY) {
        return call_fail(call, status,
                         "timed out after %" PRId64
                         " ms behind other reads, which wait for the server"
                         " or for a connection; see the URL's pool_size",
                         call->timeout_us / MILLISECOND_US);
    }
    if (status == TALLY_OK && fetch->job.leads) {
        struct sharing sharing = {.queue = &readers->queue, .members = {fetch}, .call = call};
        status = sql_pool_run_as_leader(readers->pool, &readers->queue, lead, &sharing, call);
    }
    return status;
}

static tally_status fetch_alone(struct sql_connection *connection, void *context)
{
    struct fetch *fetch = context;
    return sql_page_fetch(fetch->page, connection, fetch->step);
}

tally_status sql_source_fetch(const struct sql_source *source, struct sql_page *page,
                              struct sql_step step)
{
    if (source->connection != NULL) {
        return sql_page_fetch(page, source->connection, step);
    }
    struct fetch fetch = {.page = page, .step = step};
    bool shares =
        (step.statement == SQL_PREFETCH_FORWARDS || step.statement == SQL_PREFETCH_BACKWARDS) &&
        step.values[TERMS].kind == SQL_VALUE_ARRAY && step.values[BOUNDS].kind == SQL_VALUE_ARRAY;
    return shares ? fetch_shared(source->readers, &fetch, source->call)
                  : sql_pool_run(source->readers->pool, fetch_alone, &fetch, source->call);
}
