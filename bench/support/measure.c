#include "support/measure.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "base/text.h"

#define BUCKETS_PER_DOUBLING 32

void fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    _Exit(1);
}

void require_ok(tally_status status, const tally_call *call)
{
    if (status != TALLY_OK) {
        fail("%s: %s", tally_status_name(status), call->message);
    }
}

uint64_t number_argument(const char *text)
{
    uint64_t number = 0;
    if (!text_to_u64(text, &number)) {
        fail("\"%s\" is not a number", text);
    }
    return number;
}

int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

void latencies_add(struct latencies *latencies, int64_t duration_ns)
{
    latencies->counts[(size_t)(log2((double)GREATER(duration_ns, 1)) * BUCKETS_PER_DOUBLING)]++;
}

void latencies_merge(struct latencies *sum, const struct latencies *part)
{
    for (size_t i = 0; i < LATENCY_BUCKETS; i++) {
        sum->counts[i] += part->counts[i];
    }
}

double latencies_percentile_us(const struct latencies *latencies, uint64_t percent)
{
    uint64_t total = 0;
    for (size_t i = 0; i < LATENCY_BUCKETS; i++) {
        total += latencies->counts[i];
    }
    size_t bucket = 0;
    for (uint64_t seen = latencies->counts[0]; seen * 100 < total * percent;) {
        seen += latencies->counts[++bucket];
    }
    return exp2(((double)bucket + 0.5) / BUCKETS_PER_DOUBLING) / 1000;
}

/* Unlike getrusage, this does not count what the process held before its exec. */
static double peak_memory_mib(void)
{
    FILE *status = fopen("/proc/self/status", "re");
    REQUIRE(status != NULL);
    char line[256] = "";
    while (strncmp(line, "VmHWM:", strlen("VmHWM:")) != 0) {
        REQUIRE(fgets(line, sizeof line, status) != NULL);
    }
    fclose(status);
    return strtod(line + strlen("VmHWM:"), NULL) / 1024;
}

void say_ready(void)
{
    puts("ready");
}

bool round_is_wanted(void)
{
    fflush(stdout);
    return getchar() == '\n';
}

void report(const char *name, uint64_t units, int64_t elapsed_ns, const struct latencies *latencies)
{
    printf("{\"name\":\"%s\",\"rate\":%.1f,\"p50_us\":%.1f,\"p99_us\":%.1f,\"memory_mib\":%.1f}\n",
           name, (double)units * 1e9 / (double)elapsed_ns, latencies_percentile_us(latencies, 50),
           latencies_percentile_us(latencies, 99), peak_memory_mib());
}
