/* JSON tokens from text that arrives in pieces. yajl checks the syntax; this adds what it lacks:
 * each token as it was written, its line and column, and a bound on its length. */
#ifndef TALLY_JSON_TOKENS_H
#define TALLY_JSON_TOKENS_H

#include "base/buffer.h"
#include "base/call.h"
#include "base/syntax.h"

/* Room for the largest payload in base64, even with every character a slash that is escaped. */
#define JSON_MAX_TOKEN_BYTES (3 * MIB)

enum json_kind {
    JSON_OBJECT,
    JSON_ARRAY,
    JSON_STRING,
    JSON_NUMBER,
    JSON_BOOLEAN,
    JSON_NULL,
    JSON_KEY,
    JSON_END, /* of an object or an array */
    JSON_ANY  /* no token's kind: for rules that take any value */
};

/* Both count from 1; the column counts bytes. */
struct json_place {
    uint64_t line;
    uint64_t column;
};

struct json_token {
    enum json_kind kind;
    uint8_t separator; /* the comma or colon before it, or 0 */
    struct slice raw;  /* as written; not checked for UTF-8 */
    struct slice text; /* of a string or key: unescaped, and wrong if it has a lone surrogate */
    struct json_place place;
};

typedef tally_status json_token_fn(void *context, const struct json_token *token,
                                   struct call *call);

/* Starts zeroed but for the first two fields, and must not move once it is fed. */
struct json_tokens {
    json_token_fn *take;
    void *context;

    /* Out: the text itself was at fault, here, rather than refused by `take`. */
    bool malformed;
    struct json_place place;

    /* Private. */
    struct syntax syntax;
    struct buffer window; /* the text from the unfinished token on */
    size_t taken;         /* of the window: tokens handed over, and the spacing after them */
    size_t parsed;        /* of the window: what yajl has seen */
    uint64_t window_offset;
    uint64_t line_offset;
    uint64_t line_breaks;
    uint8_t separator;
    tally_status status;
    struct call *call;
};

/* Takes any number of values, after an optional byte-order mark. Only the free follows a failure.
 */
tally_status json_tokens_feed(struct json_tokens *tokens, struct slice text, struct call *call);

/* Hands over the last tokens. Whether all objects and arrays were closed is the caller's to say. */
tally_status json_tokens_finish(struct json_tokens *tokens, struct call *call);

void json_tokens_free(struct json_tokens *tokens);

#endif
