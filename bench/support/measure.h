/* Timing, checking and reporting for the benchmark programs. Each prints its results as JSON Lines,
 * and ends with a message and a status of 1 if anything fails or a result is wrong. */
#ifndef TALLY_BENCH_MEASURE_H
#define TALLY_BENCH_MEASURE_H

#include <stdlib.h>
#include <tally/tally.h>

#include "base/buffer.h"

_Noreturn void fail(const char *format, ...) PRINTF_LIKE(1);

#define REQUIRE(fact) ((fact) ? (void)0 : fail("%s:%d: not so: %s", __FILE__, __LINE__, #fact))

void require_ok(tally_status status, const tally_call *call);

uint64_t number_argument(const char *text);

int64_t now_ns(void);

/* How long each operation took, in buckets about 2% wide. Starts zeroed. */
#define LATENCY_BUCKETS 2048
struct latencies {
    uint64_t counts[LATENCY_BUCKETS];
};

void latencies_add(struct latencies *latencies, int64_t duration_ns);
void latencies_merge(struct latencies *sum, const struct latencies *part);
double latencies_percentile_us(const struct latencies *latencies, uint64_t percent);

/* A program that takes turns with others prepares, says that it is ready, and then runs a round for
 * each line of its input. */
void say_ready(void);
bool round_is_wanted(void);

/* Prints the rate of `units` a second, p50 and p99, and the process's peak memory. */
void report(const char *name, uint64_t units, int64_t elapsed_ns,
            const struct latencies *latencies);

#endif
