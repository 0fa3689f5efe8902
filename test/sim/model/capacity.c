/* Capacity units, and the allowance of each partition key. That refills steadily, holds at most one
 * second's worth, and may be overdrawn by the request that empties it. */
#include "base/hash.h"
#include "sim/model/request.h"

struct allowance {
    struct allowance *next;
    uint64_t hash; /* of the partition key and the usage */
    double spent;
    int64_t as_of_us;
};

static struct allowance *find_allowance(struct service *service, uint64_t hash)
{
    struct allowance **link = &service->allowances[hash % ALLOWANCE_CHAINS];
    while (*link != NULL && (*link)->hash != hash) {
        link = &(*link)->next;
    }
    if (*link == NULL) {
        *link = world_allocate(service->world, sizeof **link);
        (*link)->hash = hash;
    }
    return *link;
}

double capacity_units(enum usage usage, size_t bytes)
{
    size_t unit = usage == USAGE_WRITE ? KIB : 4 * KIB;
    size_t started = (bytes + unit - 1) / unit;
    return (double)GREATER(started, 1);
}

static unsigned rate_of(const struct service *service, enum usage usage)
{
    return usage == USAGE_WRITE ? service->partition_write_units : service->partition_read_units;
}

static struct allowance *allowance_of(struct request *request, struct key key, enum usage usage)
{
    struct world *world = request->world;
    uint64_t hash = hash64(key.partition->bytes, 2 * (uint64_t)key.partition->number + usage);
    struct allowance *allowance = find_allowance(request->service, hash);
    double refill = (double)(world->now_us - allowance->as_of_us) *
                    rate_of(request->service, usage) / SECOND_US;
    allowance->spent = GREATER(allowance->spent - refill, 0);
    allowance->as_of_us = world->now_us;
    return allowance;
}

bool capacity_admits(struct request *request, struct key key, enum usage usage)
{
    unsigned rate = rate_of(request->service, usage);
    return rate == 0 || allowance_of(request, key, usage)->spent < rate;
}

void capacity_charge(struct request *request, struct key key, enum usage usage, double units)
{
    *(usage == USAGE_WRITE ? &request->write_units : &request->read_units) += units;
    if (rate_of(request->service, usage) > 0) {
        allowance_of(request, key, usage)->spent += units;
    }
}
