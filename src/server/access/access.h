/* Who may do what: bearer tokens, or without them, programs on this machine and the server's own
 * pages. */
#ifndef TALLY_SERVER_ACCESS_ACCESS_H
#define TALLY_SERVER_ACCESS_ACCESS_H

#include <pthread.h>

#include "server/access/tokens.h"

struct access {
    pthread_mutex_t mutex; /* for `tokens` */
    token_vector tokens;
    bool has_tokens;          /* set before any request, and final */
    _Atomic uint64_t version; /* of the tokens, from 1 */
};

/* `access` starts zeroed. Whatever this returns, access_destroy must follow. */
tally_status access_init(struct access *access, const struct token_texts *texts, struct call *call);
void access_destroy(struct access *access);

/* Replaces all the tokens, or on failure none. */
tally_status access_reload(struct access *access, const struct token_texts *texts,
                           struct call *call);

/* The headers that decide a request's permissions. Each may be NULL. */
struct credentials {
    const char *authorization;
    const char *host;
    const char *origin;
    const char *fetch_site;
};

enum denial {
    DENIAL_NONE,
    DENIAL_TOKEN,      /* it has no valid token */
    DENIAL_PERMISSION, /* its token, or a server without any, does not allow that */
    DENIAL_HOST,       /* without tokens: Host is not this machine */
    DENIAL_SITE        /* without tokens: it comes from another site's page */
};

struct verdict {
    enum denial denial;
    struct bearer bearer; /* its name is "" without a valid token */
    uint64_t version;     /* of the tokens that decided */
};

struct verdict access_check(struct access *access, const struct credentials *credentials,
                            enum permission needed);

#endif
