#include "support/test.h"

#include <ftw.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/buffer.h"

void test_check_status(tally_status actual, tally_status expected, const char *message,
                       const char *file, int line)
{
    if (actual != expected) {
        print_error("expected %s, got %s: %s\n", tally_status_name(expected),
                    tally_status_name(actual), message);
        _fail(file, line);
    }
}

void test_check_contains(const char *text, const char *part, const char *file, int line)
{
    if (strstr(text, part) == NULL) {
        print_error("\"%s\" does not contain \"%s\"\n", text, part);
        _fail(file, line);
    }
}

static char folder[TEST_PATH_BYTES / 2];
static pid_t folder_owner;

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk)
{
    return remove(path);
}

static void remove_folder(void)
{
    if (getpid() == folder_owner) {
        nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    }
}

void test_fresh_path(char path[TEST_PATH_BYTES])
{
    static unsigned used;
    if (used++ == 0) {
        const char *root = getenv("TMPDIR");
        snprintf(folder, sizeof folder, "%s/tally-test-XXXXXX", root == NULL ? "/tmp" : root);
        assert_non_null(mkdtemp(folder));
        folder_owner = getpid();
        atexit(remove_folder);
    }
    snprintf(path, TEST_PATH_BYTES, "%s/%u", folder, used);
}

uint64_t test_random(uint64_t *state)
{
    uint64_t bits = *state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

uint64_t test_random_below(uint64_t *state, uint64_t bound)
{
    return test_random(state) % bound;
}

struct worker {
    pthread_t thread;
    pthread_rwlock_t *start; /* locked until all the threads exist */
    void (*work)(void *context, size_t index);
    void *context;
    size_t index;
};

static void *run_worker(void *argument)
{
    struct worker *worker = argument;
    pthread_rwlock_rdlock(worker->start);
    pthread_rwlock_unlock(worker->start);
    worker->work(worker->context, worker->index);
    return NULL;
}

void test_run_threads(size_t count, void (*work)(void *context, size_t index), void *context)
{
    struct worker *workers = calloc(count, sizeof *workers);
    assert(workers != NULL);
    pthread_rwlock_t start;
    pthread_rwlock_init(&start, NULL);
    pthread_rwlock_wrlock(&start);
    for (size_t i = 0; i < count; i++) {
        workers[i] = (struct worker){.start = &start, .work = work, .context = context, .index = i};
        assert_int_equal(pthread_create(&workers[i].thread, NULL, run_worker, &workers[i]), 0);
    }
    pthread_rwlock_unlock(&start);
    for (size_t i = 0; i < count; i++) {
        pthread_join(workers[i].thread, NULL);
    }
    pthread_rwlock_destroy(&start);
    free(workers);
}

tally_status test_write_to_buffer(void *buffer, const void *bytes, size_t size)
{
    buffer_put(buffer, bytes, size);
    return ((struct buffer *)buffer)->failed ? TALLY_NO_MEMORY : TALLY_OK;
}

tally_status test_read_from_decoder(void *decoder, void *bytes, size_t capacity, size_t *size)
{
    *size = LESSER(capacity, ((struct decoder *)decoder)->left);
    memcpy(bytes, decode_bytes(decoder, *size).bytes, *size);
    return TALLY_OK;
}

void test_select(int argc, char **argv)
{
    if (argc > 1) {
        cmocka_set_test_filter(argv[1]);
    }
}
