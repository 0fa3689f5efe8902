/* simulator SEED RUNS [trace | alike]: runs the seeds from SEED on, until one fails. With `alike`
 * it takes only those that make the same kind of run as the first. */
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "sim/run/simulate.h"

#define PROGRESS_RUNS 10000

static char crash_notice[64];
static size_t crash_notice_size;

static void on_crash(int signal_number)
{
    _exit(write(STDOUT_FILENO, crash_notice, crash_notice_size) < 0 ? 2 : 1);
}

static void print_activity(uint64_t runs, const struct activity *activity)
{
    printf("%" PRIu64 " runs passed, with %" PRIu64 " requests (digest %016" PRIx64 ")\n", runs,
           activity->requests, activity->digest);
    for (size_t status = 0; status < STATUS_COUNT; status++) {
        if (activity->statuses[status] > 0) {
            printf("%12" PRIu64 " calls: %s\n", activity->statuses[status],
                   tally_status_name((tally_status)status));
        }
    }
    for (enum fault fault = 0; fault < FAULT_COUNT; fault++) {
        printf("%12" PRIu64 " faults: %s\n", activity->strikes[fault], fault_name(fault));
    }
}

int main(int argc, char **argv)
{
    uint64_t first = 0;
    uint64_t runs = 0;
    bool traces = argc == 4 && strcmp(argv[3], "trace") == 0;
    bool alike = argc == 4 && strcmp(argv[3], "alike") == 0;
    if (argc != 3 + traces + alike || !text_to_u64(argv[1], &first) ||
        !text_to_u64(argv[2], &runs)) {
        fprintf(stderr, "usage: simulator SEED RUNS [trace | alike]\n");
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    signal(SIGABRT, on_crash);
    signal(SIGSEGV, on_crash);

    struct activity activity = {0};
    for (uint64_t done = 0; done < runs; done++) {
        uint64_t seed = first + done * (alike ? THEME_CYCLE : 1);
        crash_notice_size = (size_t)snprintf(crash_notice, sizeof crash_notice,
                                             "seed %" PRIu64 ": crashed\n", seed);
        const char *violation = simulate(seed, traces ? stdout : NULL, &activity);
        if (violation != NULL) {
            printf("seed %" PRIu64 ": %s\n", seed, violation);
            fprintf(stderr, "Replay it with: make sim SEED=%" PRIu64 " RUNS=1 TRACE=1\n", seed);
            return 1;
        }
        if (done > 0 && done % PROGRESS_RUNS == 0) {
            fprintf(stderr, "%" PRIu64 " of %" PRIu64 "\n", done, runs);
        }
    }
    print_activity(runs, &activity);
    return 0;
}
