/* A server's bearer tokens: their names and permissions, and the text that lists them. */
#ifndef TALLY_SERVER_ACCESS_TOKENS_H
#define TALLY_SERVER_ACCESS_TOKENS_H

#include <openssl/sha.h>

#include "base/buffer.h"
#include "base/call.h"
#include "base/vector.h"

#define TOKEN_MAX_NAME_BYTES 64

/* What a route needs. A token has a set of them. */
enum permission {
    PERMISSION_NONE = 0,
    PERMISSION_READ = 1,
    PERMISSION_CONSUME = 2, /* to move checkpoints */
    PERMISSION_WRITE = 4,
    PERMISSION_ERASE = 8
};

/* Its word in a list of tokens. */
const char *permission_name(enum permission permission);

struct bearer {
    char name[TOKEN_MAX_NAME_BYTES + 1];
    unsigned permissions;
};

/* Digests are compared, so that it takes the same time whatever the tokens' lengths. */
struct token {
    struct bearer bearer;
    uint8_t digest[SHA256_DIGEST_LENGTH];
};

typedef VECTOR(struct token) token_vector;

/* Each may be NULL. */
struct token_texts {
    const char *write_token;
    const char *read_token;
    const char *list; /* a line for each token: NAME PERMISSION[,PERMISSION]... TOKEN */
};

/* Adds to `tokens`, also when it fails. No message quotes the texts. */
tally_status tokens_parse(const struct token_texts *texts, token_vector *tokens, struct call *call);

/* NULL if `text` is none of them. */
const struct token *tokens_find(const token_vector *tokens, struct slice text);

#endif
