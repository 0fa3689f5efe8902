/* Who may do what: bearer tokens, or without them, programs on this machine but no web page. */
#ifndef TALLY_SERVER_ACCESS_H
#define TALLY_SERVER_ACCESS_H

#include "server/server.h"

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

struct exchange;

/* `access` starts zeroed. */
tally_status access_init(struct access *access, const struct server_options *options,
                         struct call *call);

static inline bool access_has_tokens(const struct access *access)
{
    return access->writer.given || access->reader.given;
}

/* Judges a request by its headers. If it gives false, it has set the reply. */
bool access_admit(const struct access *access, struct exchange *exchange, enum right needed);

#endif
