#include "aws/libcurl_global.h"

#include <pthread.h>
#include <stdbool.h>

static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static bool watches_forks;

static void lock(void)
{
    pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

static void watch_forks(void)
{
    watches_forks = pthread_atfork(lock, unlock, unlock) == 0;
}

CURLcode libcurl_global_init(void)
{
    pthread_once(&once, watch_forks);
    lock();
    CURLcode result = watches_forks ? curl_global_init(CURL_GLOBAL_DEFAULT) : CURLE_OUT_OF_MEMORY;
    unlock();
    return result;
}

void libcurl_global_cleanup(void)
{
    lock();
    curl_global_cleanup();
    unlock();
}

CURL *libcurl_easy_init(void)
{
    lock();
    CURL *easy = curl_easy_init();
    unlock();
    return easy;
}

CURLM *libcurl_multi_init(void)
{
    lock();
    CURLM *multi = curl_multi_init();
    unlock();
    return multi;
}
