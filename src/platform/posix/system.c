/* With _GNU_SOURCE, glibc declares a strerror_r of its own in place of POSIX's. */
#undef _GNU_SOURCE
#define _DEFAULT_SOURCE /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#include "platform/system.h"

#include <assert.h>
#include <pthread.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>

#define BUCKET_COUNT 64

/* Condition variables time out by the wall clock, which may be set back. This bounds the harm. */
#define LONGEST_SLEEP_US 1000000

/* Words that are waited on have no room for a condition variable, so they share these by address.
 */
static struct bucket {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
} buckets[BUCKET_COUNT];

static void reset_buckets(void)
{
    for (size_t i = 0; i < BUCKET_COUNT; i++) {
        buckets[i] = (struct bucket){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    }
}

/* A forked child has none of the threads that held or awaited a bucket. */
static void start_buckets(void)
{
    reset_buckets();
    pthread_atfork(NULL, NULL, reset_buckets);
}

static struct bucket *bucket_of(const _Atomic uint32_t *word)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_buckets);
    return &buckets[((uint64_t)(uintptr_t)word * UINT64_C(0x9e3779b97f4a7c15) >> 32) %
                    BUCKET_COUNT];
}

static int64_t clock_us(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

bool system_wait(_Atomic uint32_t *word, uint32_t expected, int64_t until_us)
{
    int64_t left_us = until_us - clock_us(CLOCK_MONOTONIC);
    if (left_us <= 0) {
        return false;
    }
    int64_t end_us =
        clock_us(CLOCK_REALTIME) + (left_us < LONGEST_SLEEP_US ? left_us : LONGEST_SLEEP_US);
    struct timespec end = {.tv_sec = end_us / 1000000, .tv_nsec = end_us % 1000000 * 1000};
    struct bucket *bucket = bucket_of(word);
    pthread_mutex_lock(&bucket->mutex);
    if (atomic_load(word) == expected) {
        pthread_cond_timedwait(&bucket->changed, &bucket->mutex, &end);
    }
    pthread_mutex_unlock(&bucket->mutex);
    return true;
}

void system_wake(_Atomic uint32_t *word)
{
    struct bucket *bucket = bucket_of(word);
    pthread_mutex_lock(&bucket->mutex);
    pthread_cond_broadcast(&bucket->changed);
    pthread_mutex_unlock(&bucket->mutex);
}

uint64_t system_random(void)
{
    uint64_t bits = 0;
    int failed = getentropy(&bits, sizeof bits);
    assert(!failed);
    return bits;
}

void system_prefer_huge_pages(void *memory, size_t size)
{
}

const char *system_error_text(int cause, char *scratch, size_t size)
{
    return strerror_r(cause, scratch, size) == 0 ? scratch : "unknown error";
}
