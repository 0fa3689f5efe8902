/* The places that credentials come from, and what they have in common. */
#ifndef TALLY_AWS_SOURCE_H
#define TALLY_AWS_SOURCE_H

#include "aws/credentials.h"
#include "aws/http.h"
#include "aws/profile.h"

#define SOURCE_MAX_BYTES (64 * KIB) /* of a reply, a program's output or a token file */

/* One search for credentials. All that it finds lives in `arena`. */
struct search {
    struct http *http;
    const char *region;
    const char *profile_name; /* if the program named one */
    struct profile profile;
    struct arena *arena;
    struct call *call;
    struct credentials found;
};

/* Tries the sources in order. The first that is configured decides: if it fails, so does the
 * search, for the next might hold another identity. */
tally_status source_search(struct search *search);

/* Each of these fills `found` or fails, or returns TALLY_OK without it if it is not configured. */
tally_status source_web_identity(struct search *search);
tally_status source_process(struct search *search);
tally_status source_container(struct search *search);
tally_status source_instance(struct search *search);

/* Fills `found` after checking the parts, which may be NULL. `names` are theirs in messages. */
enum { PART_KEY_ID, PART_SECRET, PART_TOKEN, PART_EXPIRATION, PART_COUNT };
tally_status source_accept(struct search *search, const char *const parts[PART_COUNT],
                           const char *const names[PART_COUNT]);

/* The same from a JSON object, which must have "Version": 1 if `versioned`. */
tally_status source_accept_json(struct search *search, const char *json,
                                const char *const names[PART_COUNT], bool versioned);

/* A token file's text, trimmed. */
tally_status source_read_token(struct search *search, const char *path, const char **token);

/* Sends a request that is safe to repeat, up to `attempts` times while its failure may pass. On
 * TALLY_OK the server answered, with any status. */
struct source_reply {
    int status;
    char *body;
};
tally_status source_fetch(struct search *search, struct http_request request, int attempts,
                          struct source_reply *reply);

static inline bool source_is_busy(int http_status)
{
    return http_status == 429 || http_status >= 500;
}

#endif
