/* What an engine needs to talk to an AWS service: its Region and endpoint, a transport, and
 * signatures made with credentials that are found and kept fresh as the AWS SDKs do it.
 *
 * Any number of threads may share a `struct aws`. No message holds a secret. */
#ifndef TALLY_AWS_AWS_H
#define TALLY_AWS_AWS_H

#include "aws/http.h"
#include "base/arena.h"

struct aws;

/* The texts but `service` may be NULL, which leaves them to the standard variables and files. */
struct aws_options {
    const char *service; /* "dynamodb" or "dsql" */
    const char *region;
    const char *endpoint;
    const char *profile;
    bool shared; /* with others that ask for it, if nothing sets them apart: see sharing.h */
};

/* Copies the options, and sends nothing: credentials are loaded when first needed. All
 * later calls must have the same host. TALLY_INVALID if there is no Region, or a setting is
 * malformed. */
tally_status aws_open(const struct aws_options *options, struct aws **aws, struct call *call);
void aws_close(struct aws *aws); /* takes NULL */

/* These last until the close. The endpoint is a request's whole URL, such as
 * "https://dynamodb.eu-west-1.amazonaws.com/". The transport is `host->http`, or libcurl. */
const char *aws_region(const struct aws *aws);
const char *aws_endpoint(const struct aws *aws);
struct http *aws_http(const struct aws *aws);

/* The path of the PEM file of certificate authorities to trust, until the close: AWS_CA_BUNDLE, the
 * profile's ca_bundle, SSL_CERT_FILE, or the system's own. NULL if none is set or found. */
const char *aws_ca_bundle(const struct aws *aws);

/* Signs the request's method, URL, headers and body as of `wall_us`, by setting up to four headers
 * (Host, X-Amz-Date, X-Amz-Security-Token, Authorization) whose values live in `arena`. A request
 * may be signed again. `*generation` tells which credentials were used; it may be NULL.
 *
 * It may have to wait for credentials, within the call's timeout, and retries their source itself.
 * Errors: TALLY_IO if there are none or their source failed, TALLY_INVALID for a bad setting,
 * TALLY_BUSY, TALLY_CANCELLED, TALLY_NO_MEMORY. */
tally_status aws_sign(struct aws *aws, struct http_request *request, int64_t wall_us,
                      struct arena *arena, uint64_t *generation, struct call *call);

/* A password for one connection to the DSQL cluster `hostname` (no port) as `role`, good for 15
 * minutes. It lives in `arena`. Otherwise as aws_sign. */
tally_status aws_dsql_token(struct aws *aws, const char *hostname, const char *role,
                            struct arena *arena, const char **token, uint64_t *generation,
                            struct call *call);

/* The service refused the credentials of `generation` as expired or unknown: the next signature
 * loads them anew, unless another thread already has. Never blocks. */
void aws_reload_credentials(struct aws *aws, uint64_t generation);

#endif
