/* Capacity units, and the allowance of each partition. That refills steadily, holds at most one
 * second's worth, and may be overdrawn by the request that empties it. The hash of a partition key
 * chooses its partition, which it shares with other keys. Partitions never split. */
#include "base/hash.h"
#include "sim/model/request.h"

#define USAGES 2

struct allowance {
    double spent;
    int64_t as_of_us;
};

static struct allowance *find_allowance(struct service *service, struct key key, enum usage usage)
{
    size_t partitions = service->partitions != 0 ? service->partitions : NEW_TABLE_PARTITIONS;
    if (service->allowances == NULL) {
        service->allowances =
            world_allocate(service->world, partitions * USAGES * sizeof *service->allowances);
    }
    uint64_t hash = hash64(key.partition->bytes, (uint64_t)key.partition->number);
    return &service->allowances[hash % partitions * USAGES + usage];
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
    struct allowance *allowance = find_allowance(request->service, key, usage);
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
