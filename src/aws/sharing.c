#include "aws/sharing.h"

#include <pthread.h>

/* All that a search for credentials reads. test/aws/test_sharing.py holds the list to the source.
 */
static const char *const variables[] = {
    "AWS_ACCESS_KEY_ID",
    "AWS_CA_BUNDLE",
    "AWS_CONFIG_FILE",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_DEFAULT_PROFILE",
    "AWS_DEFAULT_REGION",
    "AWS_EC2_METADATA_DISABLED",
    "AWS_EC2_METADATA_SERVICE_ENDPOINT",
    "AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE",
    "AWS_EC2_METADATA_V1_DISABLED",
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_SIGNIN",
    "AWS_ENDPOINT_URL_SSO",
    "AWS_ENDPOINT_URL_SSO_OIDC",
    "AWS_ENDPOINT_URL_STS",
    "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS",
    "AWS_LOGIN_CACHE_DIRECTORY",
    "AWS_PROFILE",
    "AWS_REGION",
    "AWS_ROLE_ARN",
    "AWS_ROLE_SESSION_NAME",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SECURITY_TOKEN",
    "AWS_SESSION_TOKEN",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_USE_DUALSTACK_ENDPOINT",
    "AWS_USE_FIPS_ENDPOINT",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "HOME",
    "PATH",
};

static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct share *offers;
static bool watches_forks;

static void lock(void)
{
    pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

static void forget_offers(void) /* 3 */
{
    offers = NULL;
    unlock();
}

static void watch_forks(void)
{
    watches_forks = pthread_atfork(lock, unlock, forget_offers) == 0;
}

tally_status sharing_digest(const char *const *settings, size_t count,
                            const struct profile *profile, uint8_t digest[HASH128_BYTES],
                            struct call *call)
{
    struct buffer all = {0};
    for (size_t i = 0; i < count; i++) {
        buffer_put_string(&all, config_either(settings[i], ""));
    }
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        buffer_put_string(&all, config_either(config_variable(variables[i]), ""));
    }
    profile_put_files(profile, &all);
    hash128(buffer_slice(&all), digest);
    tally_status status = all.failed ? call_no_memory(call) : TALLY_OK;
    buffer_free(&all);
    return status;
}

struct share *sharing_join(struct share *own)
{
    pthread_once(&once, watch_forks);
    if (!watches_forks) {
        return own;
    }
    lock();
    struct share *share = offers;
    while (share != NULL && /* 1 */
           (share->host != own->host || memcmp(share->digest, own->digest, HASH128_BYTES) != 0)) {
        share = share->next;
    }
    if (share == NULL) {
        own->next = offers;
        share = offers = own;
    }
    share->users++;
    unlock();
    return share;
}

static void remove_offer(const struct share *share)
{
    for (struct share **link = &offers; *link != NULL; link = &(*link)->next) {
        if (*link == share) {
            *link = share->next;
            return;
        }
    }
}

void sharing_withdraw(struct share *share)
{
    lock();
    remove_offer(share);
    unlock();
}

bool sharing_leave(struct share *share)
{
    lock();
    bool last = share->users <= 1;
    if (last) {
        remove_offer(share);
    } else {
        share->users--;
    }
    unlock();
    return last;
}
