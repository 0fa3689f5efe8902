/* Runs one workload on one store, from any number of threads. It says when it is ready, and then
 * runs a round for each line of its input, and reports that round's rate and latency. */
#include <dlfcn.h>
#include <fcntl.h>
#include <ftw.h>
#include <pthread.h>
#include <unistd.h>

#include "driver/workloads.h"
#include "support/measure.h"

static const char usage[] =
    "usage: driver STORE LOCATION EVENTS WORKLOAD THREADS MILLISECONDS [COLD_FOLDER]\n"
    "\n"
    "STORE        tally_bytes, tally_json, tally_server, or FILE:SYMBOL for a peer's table\n"
    "EVENTS       how many the store was filled with, or is to be\n"
    "WORKLOAD     fill, batch, create, decide, entity, swept, hot, rare, replay; or open, which\n"
    "             opens the store anew for each entity that it reads\n"
    "MILLISECONDS of one round, which each line of the input asks for\n"
    "COLD_FOLDER  its files leave the system's cache before each 100 operations; without it, an\n"
    "             untimed warm-up of half a second comes first";

#define WARM_UP_NS 500000000
#define COLD_OPERATIONS 100
#define MOST_THREADS 256

/* A worker's new entities are numbered from the head at its start and its own number. */
#define ENTITY_BITS 20
#define WORKER_BITS 8

struct run {
    const struct workload *workload;
    const char *cold_folder;
    bool warms_up;
    int64_t duration_ns;
};

/* What one thread did in a round, or all of them. */
struct outcome {
    uint64_t units;
    int64_t elapsed_ns;
    struct latencies latencies;
};

struct thread {
    pthread_t id;
    const struct run *run;
    pthread_barrier_t *start;
    struct worker worker;
    struct outcome done;
};

static const struct bench_store *store_named(char *name)
{
    char *symbol = strrchr(name, ':');
    if (symbol == NULL) {
        return strcmp(name, "tally_server") == 0 ? &tally_server
               : strcmp(name, "tally_json") == 0 ? &tally_json
                                                 : &tally_bytes;
    }
    *symbol++ = '\0';
    void *library = dlopen(name, RTLD_NOW);
    const struct bench_store *store = library == NULL ? NULL : dlsym(library, symbol);
    if (store == NULL) {
        fail("%s", dlerror());
    }
    return store;
}

static int evict(const char *path, const struct stat *info, int kind, struct FTW *walk)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    REQUIRE(file >= 0);
    REQUIRE(kind != FTW_F || posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED) == 0);
    return close(file);
}

static void *work(void *argument)
{
    struct thread *thread = argument;
    const struct run *run = thread->run;
    struct outcome *done = &thread->done;
    *done = (struct outcome){0};
    pthread_barrier_wait(thread->start);
    int64_t before_ns = now_ns();
    for (uint64_t units = 1, i = 0; units > 0 && done->elapsed_ns < run->duration_ns; i++) {
        if (run->cold_folder != NULL && i % COLD_OPERATIONS == 0) {
            REQUIRE(nftw(run->cold_folder, evict, 4, FTW_PHYS) == 0);
            before_ns = now_ns();
        }
        units = run->workload->step(&thread->worker);
        int64_t after_ns = now_ns();
        latencies_add(&done->latencies, after_ns - before_ns);
        done->elapsed_ns += after_ns - before_ns;
        done->units += units;
        before_ns = after_ns;
    }
    return NULL;
}

static struct outcome run_round(const struct run *run, struct thread *threads, size_t count)
{
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, (unsigned)count);
    for (size_t i = 0; i < count; i++) {
        threads[i].run = run;
        threads[i].start = &start;
        REQUIRE(pthread_create(&threads[i].id, NULL, work, &threads[i]) == 0);
    }
    struct outcome sum = {0};
    for (size_t i = 0; i < count; i++) {
        pthread_join(threads[i].id, NULL);
        sum.units += threads[i].done.units;
        sum.elapsed_ns = GREATER(sum.elapsed_ns, threads[i].done.elapsed_ns);
        latencies_merge(&sum.latencies, &threads[i].done.latencies);
    }
    pthread_barrier_destroy(&start);
    return sum;
}

static void run_threads(const struct run *run, struct worker own, void *handle, size_t count)
{
    static struct thread threads[MOST_THREADS];
    REQUIRE(count > 0 && count <= MOST_THREADS);
    uint64_t head = workload_head(&own);
    for (size_t i = 0; i < count; i++) {
        struct worker *worker = &threads[i].worker;
        *worker = own;
        worker->client = i == 0 ? own.client : own.store->connect(handle);
        worker->random = worker->next_entity = (head << WORKER_BITS | i) << ENTITY_BITS;
    }
    if (run->warms_up) {
        run_round(&(struct run){.workload = run->workload, .duration_ns = WARM_UP_NS}, threads,
                  count);
    }
    for (say_ready(); round_is_wanted();) {
        struct outcome sum = run_round(run, threads, count);
        report(run->workload->name, sum.units, sum.elapsed_ns, &sum.latencies);
    }
    uint64_t appended = 0;
    for (size_t i = 0; i < count; i++) {
        appended += threads[i].worker.appended;
    }
    workload_verify(&own, head, appended);
    for (size_t i = 1; i < count; i++) {
        own.store->disconnect(threads[i].worker.client);
    }
}

static void run_opens(struct worker *worker, const char *location, int64_t duration_ns)
{
    struct outcome done = {0};
    for (; done.elapsed_ns < duration_ns; done.units++) {
        int64_t before_ns = now_ns();
        void *handle = worker->store->open(location);
        worker->client = worker->store->connect(handle);
        workload_named("entity")->step(worker);
        int64_t taken_ns = now_ns() - before_ns;
        latencies_add(&done.latencies, taken_ns);
        done.elapsed_ns += taken_ns;
        worker->store->disconnect(worker->client);
        worker->store->close(handle);
    }
    report("open", done.units, done.elapsed_ns, &done.latencies);
}

int main(int argc, char **argv)
{
    if (argc < 7 || (workload_named(argv[4]) == NULL && strcmp(argv[4], "open") != 0)) {
        fail("%s", usage);
    }
    data_init();
    struct worker worker = {.store = store_named(argv[1]),
                            .entities = number_argument(argv[3]) / ENTITY_EVENTS};
    struct run run = {.workload = workload_named(argv[4]),
                      .cold_folder = argv[7],
                      .duration_ns = (int64_t)number_argument(argv[6]) * 1000000};
    if (run.workload == NULL) {
        for (say_ready(); round_is_wanted();) {
            run_opens(&worker, argv[2], run.duration_ns);
        }
        return 0;
    }
    run.warms_up = run.cold_folder == NULL && strcmp(argv[4], "fill") != 0;
    void *handle = worker.store->open(argv[2]);
    worker.client = worker.store->connect(handle);
    if (run.warms_up && run.workload->fill_cache && strstr(argv[1], "_server") == NULL) {
        run.workload->fill_cache(&worker);
    }
    run_threads(&run, worker, handle, number_argument(argv[5]));
    worker.store->disconnect(worker.client);
    worker.store->close(handle);
    return 0;
}
