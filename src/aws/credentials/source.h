/* The places that credentials come from, and what they have in common. */
#ifndef TALLY_AWS_CREDENTIALS_SOURCE_H
#define TALLY_AWS_CREDENTIALS_SOURCE_H

#include "aws/credentials/credentials.h"
#include "aws/credentials/document.h"
#include "aws/http.h"
#include "aws/profile.h"

#define SOURCE_MAX_BYTES (64 * KIB) /* of a reply, a program's output or a token file */

/* For STS and the sign-in services. An attempt that times out doubles the next one's time. */
#define SERVICE_TIMEOUT_US (5 * SECOND_US)
#define SERVICE_ATTEMPTS 4

/* One search for credentials. All that it finds lives in `arena`. A role's source profile gets a
 * search of its own. */
struct search {
    struct http *http;
    const char *region;
    const char *profile_name; /* if the program named one */
    struct arena *arena;
    struct call *call;

    /* In and out: the profile has given credentials, now or in an earlier search. The machine's own
     * are then out of the question, even if the files have since been emptied or removed. */
    bool from_profile;

    struct profile profile;         /* whose credentials are sought */
    const struct profile *settings; /* the outermost profile, which chooses the endpoints */
    const struct search *outer;     /* that of the role whose source this is, or NULL */
    size_t depth;                   /* the number of outer searches */
    struct credentials found;
};

/* Tries the sources in order. The first that is configured decides: if it fails, so does the
 * search, for the next might hold another identity. */
tally_status source_search(struct search *search);

/* Each of these fills `found` or fails, or returns TALLY_OK without it if it is not configured. */
tally_status source_web_identity(struct search *search);
tally_status source_sso(struct search *search);
tally_status source_login(struct search *search);
tally_status source_process(struct search *search);
tally_status source_container(struct search *search);
tally_status source_instance(struct search *search);

/* These fill `found` for the profile's role_arn or fail: by asking STS with `source`, or, for a
 * role with an mfa_serial, from the AWS CLI's cache. */
tally_status source_assume_role(struct search *search, struct credentials source);
tally_status source_cached_role(struct search *search);

/* Fills `found` after checking the parts, which may be NULL. `names` are theirs in messages. */
enum { PART_KEY_ID, PART_SECRET, PART_TOKEN, PART_EXPIRATION, PART_COUNT };
tally_status source_accept(struct search *search, const char *const parts[PART_COUNT],
                           const char *const names[PART_COUNT]);

/* The same from JSON, in which `names` are paths. */
tally_status source_accept_document(struct search *search, const struct document *document,
                                    const char *const names[PART_COUNT]);

tally_status source_parse(struct search *search, const char *json, struct document *document);

/* RFC 3339, or with "UTC" for "Z" as some versions of the AWS CLI write it. */
bool source_parse_time(const char *text, int64_t *time_us);

/* A token file's text, trimmed. */
tally_status source_read_token(struct search *search, const char *path, const char **token);

/* The URL of `path`, which has no leading slash, at a service in `region`. */
tally_status source_url(struct search *search, const char *service, const char *region,
                        const char *path, const char **url);

/* Sends a request that is safe to repeat, up to `attempts` times while its failure is transient. On
 * TALLY_OK the server answered, with any status. */
struct source_reply {
    int status;
    char *body;
    char request_id[64];
    bool silent; /* the server took the request, and did not answer in time */
};
tally_status source_fetch(struct search *search, struct http_request request, int attempts,
                          struct source_reply *reply);

/* The same for a service that answers in JSON, where any status but 200 is TALLY_IO. `*http_status`
 * is 0 if there was no answer. */
tally_status source_fetch_json(struct search *search, struct http_request request,
                               struct document *answer, int *http_status);

/* Reports an error reply by its status, its `code` (which may be NULL) and its request id, and
 * returns TALLY_IO. The service's own words are left out, since they may quote the request. */
tally_status source_refusal(struct search *search, const struct source_reply *reply,
                            const char *code);

static inline bool source_is_busy(int http_status)
{
    return http_status == 429 || http_status >= 500;
}

static inline int64_t source_wall_us(const struct search *search)
{
    return search->call->host->wall_us(search->call->host);
}

#endif
