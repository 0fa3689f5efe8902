/* dynamodb://TABLE[?name=value&...], where TABLE is a table's name or its ARN. */
#ifndef TALLY_ENGINES_DYNAMODB_CLIENT_URL_H
#define TALLY_ENGINES_DYNAMODB_CLIENT_URL_H

#include "base/arena.h"
#include "base/call.h"

#define MAX_TABLE_NAME_BYTES 255
#define MAX_TABLE_ARN_BYTES (MAX_TABLE_NAME_BYTES + 128)

struct dynamodb_url {
    const char *table;  /* as written */
    const char *name;   /* the same, or the end of the ARN */
    const char *region; /* these four may be NULL */
    const char *endpoint;
    const char *profile;
    const char *space; /* its namespace */
    uint64_t lease_ms;
    uint64_t poll_ms;
};

/* `url` starts with its scheme. The texts live in `arena`. */
tally_status dynamodb_url_parse(const char *url, struct dynamodb_url *parsed, struct arena *arena,
                                struct call *call);

#endif
