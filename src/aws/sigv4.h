/* AWS Signature Version 4, as pure functions. Those that return false ran out of memory. */
#ifndef TALLY_AWS_SIGV4_H
#define TALLY_AWS_SIGV4_H

#include "aws/credentials/credentials.h"
#include "aws/http.h"
#include "base/arena.h"

#define SIGV4_KEY_BYTES 32

/* A key depends only on the secret, the Region, the service and the day, so it can be kept. */
#define SIGV4_DAY_US (86400 * SECOND_US)

struct signer {
    struct credentials credentials;
    const char *region;
    const char *service;
    int64_t wall_us;
    uint8_t key[SIGV4_KEY_BYTES];
};

/* Sets `key` from the other fields. */
bool sigv4_derive_key(struct signer *signer);

/* Sets the headers that aws_sign lists. The URL has a path and no query. */
bool sigv4_sign(const struct signer *signer, struct http_request *request, struct arena *arena);

/* A presigned GET of `hostname`/?Action=`action`, without its scheme. */
bool sigv4_presign(const struct signer *signer, const char *hostname, const char *action,
                   int lifetime_seconds, struct arena *arena, const char **url);

/* Adds `text` with all but letters, digits and "-._~" percent-encoded. */
void sigv4_put_escaped(struct buffer *out, const char *text);

#endif
