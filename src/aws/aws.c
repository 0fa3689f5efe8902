#include "aws/aws.h"

#include <stdlib.h>

#include "aws/ca_bundle.h"
#include "aws/credentials/cache.h"
#include "aws/credentials/source.h"
#include "aws/endpoint.h"
#include "aws/libcurl.h"
#include "aws/sharing.h"
#include "aws/sigv4.h"

#define DSQL_TOKEN_SECONDS 900

struct signing_key {
    uint64_t generation;
    int64_t day;
    uint8_t bytes[SIGV4_KEY_BYTES];
};

struct aws {
    struct share share; /* it has a host only if it is to be shared */
    struct arena arena;
    const char *service;
    const char *region;
    const char *endpoint;
    const char *profile_name;
    const char *ca_bundle;
    struct http *http;
    struct http *libcurl; /* if the host has no transport */
    struct credential_cache cache;
    bool from_profile; /* as in struct search; only the thread that loads touches it */

    /* The key derived last, which spares a request four of its five HMACs. */
    pthread_mutex_t key_mutex;
    struct signing_key key;
};

static tally_status digest_of(const struct aws *aws, const struct profile *profile,
                              uint8_t digest[HASH128_BYTES], struct call *call)
{
    const char *const settings[] = {aws->service, aws->region, aws->endpoint, aws->profile_name,
                                    aws->ca_bundle};
    return sharing_digest(settings, COUNT_OF(settings), profile, digest, call);
}

/* Invariant 2 of sharing.h. A failure here is the search's to report. */
static void withdraw_if_changed(struct aws *aws, struct arena *arena, struct call *call)
{
    struct profile profile;
    uint8_t digest[HASH128_BYTES];
    if (profile_load(aws->profile_name, arena, &profile, call) != TALLY_OK ||
        digest_of(aws, &profile, digest, call) != TALLY_OK ||
        memcmp(digest, aws->share.digest, sizeof digest) != 0) {
        sharing_withdraw(&aws->share);
    }
}

static tally_status load_credentials(void *context, struct arena *arena,
                                     struct credentials *credentials, struct call *call)
{
    struct aws *aws = context;
    if (aws->share.host != NULL) {
        withdraw_if_changed(aws, arena, call);
    }
    struct search search = {.http = aws->http,
                            .region = aws->region,
                            .profile_name = aws->profile_name,
                            .from_profile = aws->from_profile,
                            .arena = arena,
                            .call = call};
    tally_status status = source_search(&search);
    aws->from_profile = search.from_profile;
    *credentials = search.found;
    return status;
}

static tally_status configure(struct aws *aws, const struct aws_options *options,
                              const struct profile *profile, struct call *call)
{
    aws->ca_bundle = ca_bundle_find(profile);
    aws->service = options->service;
    aws->profile_name = options->profile;
    if (!config_keep(&aws->service, &aws->arena) || !config_keep(&aws->profile_name, &aws->arena) ||
        !config_keep(&aws->ca_bundle, &aws->arena)) {
        return call_no_memory(call);
    }
    tally_status status =
        endpoint_region(options->region, profile, &aws->arena, &aws->region, call);
    if (status == TALLY_OK) {
        status = endpoint_of_service(options->endpoint, aws->service, aws->region, profile,
                                     &aws->arena, &aws->endpoint, call);
    }
    aws->http = call->host->http;
    if (status == TALLY_OK && aws->http == NULL) {
        status = libcurl_open(aws->ca_bundle, &aws->libcurl, call);
        aws->http = aws->libcurl;
    }
    return status;
}

/* Replaces `*aws` with an equal one, if the process has that. */
static tally_status share(struct aws **aws, const struct profile *profile, struct call *call)
{
    struct aws *own = *aws;
    tally_status status = digest_of(own, profile, own->share.digest, call);
    if (status != TALLY_OK) {
        return status;
    }
    own->share.host = call->host;
    *aws = CONTAINER_OF(sharing_join(&own->share), struct aws, share);
    if (*aws != own) {
        aws_close(own);
    }
    return TALLY_OK;
}

tally_status aws_open(const struct aws_options *options, struct aws **aws, struct call *call)
{
    *aws = malloc(sizeof **aws);
    if (*aws == NULL) {
        return call_no_memory(call);
    }
    **aws = (struct aws){
        .cache = {.load = load_credentials, .context = *aws, .mutex = PTHREAD_MUTEX_INITIALIZER},
        .key_mutex = PTHREAD_MUTEX_INITIALIZER};
    struct arena scratch = {0};
    struct profile profile;
    tally_status status = profile_load(options->profile, &scratch, &profile, call);
    if (status == TALLY_OK) {
        status = configure(*aws, options, &profile, call);
    }
    if (status == TALLY_OK && options->shared) {
        status = share(aws, &profile, call);
    }
    arena_free(&scratch);
    if (status != TALLY_OK) {
        aws_close(*aws);
        *aws = NULL;
    }
    return status;
}

void aws_close(struct aws *aws)
{
    if (aws != NULL && (aws->share.host == NULL || sharing_leave(&aws->share))) {
        libcurl_close(aws->libcurl);
        credential_cache_free(&aws->cache);
        pthread_mutex_destroy(&aws->key_mutex);
        arena_free(&aws->arena);
        free(aws);
    }
}

const char *aws_region(const struct aws *aws)
{
    return aws->region;
}

const char *aws_endpoint(const struct aws *aws)
{
    return aws->endpoint;
}

struct http *aws_http(const struct aws *aws)
{
    return aws->http;
}

const char *aws_ca_bundle(const struct aws *aws)
{
    return aws->ca_bundle;
}

static bool find_key(struct aws *aws, struct signer *signer, uint64_t generation)
{
    int64_t day = signer->wall_us / SIGV4_DAY_US;
    bool ok = true;
    pthread_mutex_lock(&aws->key_mutex);
    if (aws->key.generation == generation && aws->key.day == day) {
        memcpy(signer->key, aws->key.bytes, SIGV4_KEY_BYTES);
    } else {
        ok = sigv4_derive_key(signer);
        aws->key = (struct signing_key){ok ? generation : 0, day};
        memcpy(aws->key.bytes, signer->key, SIGV4_KEY_BYTES);
    }
    pthread_mutex_unlock(&aws->key_mutex);
    return ok;
}

static tally_status make_signer(struct aws *aws, int64_t wall_us, struct arena *arena,
                                struct signer *signer, uint64_t *generation, struct call *call)
{
    *signer = (struct signer){.region = aws->region, .service = aws->service, .wall_us = wall_us};
    uint64_t used = 0;
    tally_status status =
        credential_cache_get(&aws->cache, arena, &signer->credentials, &used, call);
    if (generation != NULL) {
        *generation = used;
    }
    return status == TALLY_OK && !find_key(aws, signer, used) ? call_no_memory(call) : status;
}

tally_status aws_sign(struct aws *aws, struct http_request *request, int64_t wall_us,
                      struct arena *arena, uint64_t *generation, struct call *call)
{
    struct signer signer;
    tally_status status = make_signer(aws, wall_us, arena, &signer, generation, call);
    if (status == TALLY_OK && !sigv4_sign(&signer, request, arena)) {
        return call_no_memory(call);
    }
    return status;
}

tally_status aws_dsql_token(struct aws *aws, const char *hostname, const char *role,
                            struct arena *arena, const char **token, uint64_t *generation,
                            struct call *call)
{
    const char *action = strcmp(role, "admin") == 0 ? "DbConnectAdmin" : "DbConnect";
    struct signer signer;
    tally_status status =
        make_signer(aws, call->host->wall_us(call->host), arena, &signer, generation, call);
    if (status == TALLY_OK &&
        !sigv4_presign(&signer, hostname, action, DSQL_TOKEN_SECONDS, arena, token)) {
        return call_no_memory(call);
    }
    return status;
}

void aws_reload_credentials(struct aws *aws, uint64_t generation)
{
    credential_cache_reject(&aws->cache, generation);
}
