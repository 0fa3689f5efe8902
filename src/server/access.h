/* Who may do what: bearer tokens, or without them, programs on this machine but no web page. */
#ifndef TALLY_SERVER_ACCESS_H
#define TALLY_SERVER_ACCESS_H

#include "server/options.h"

/* Each includes those before it. */
enum right { RIGHT_NONE, RIGHT_READ, RIGHT_WRITE };

/* Padded with zeroes, so that a comparison takes the same time whatever their lengths. */
struct token {
    char text[SERVER_MAX_TOKEN_BYTES];
    bool given;
};

struct access {
    struct token writer;
    struct token reader;
};

/* `access` starts zeroed. */
tally_status access_init(struct access *access, const struct server_options *options,
                         struct call *call);

static inline bool access_has_tokens(const struct access *access)
{
    return access->writer.given || access->reader.given;
}

/* The headers that decide a request's rights. Each may be NULL. */
struct credentials {
    const char *authorization;
    const char *host;
    const char *origin;
    const char *fetch_site;
};

struct denial {
    const char *reason; /* NULL if the request may go ahead */
    bool needs_token;   /* a valid one would change that */
};

struct denial access_check(const struct access *access, const struct credentials *credentials,
                           enum right needed);

#endif
