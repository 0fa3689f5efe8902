#include "server/access/tokens.h"

#include <openssl/crypto.h>

#define MOST_TOKENS 1000
#define MOST_TOKEN_BYTES 512

/* Of a listed token. It also catches a line whose name and token have changed places. */
#define LEAST_TOKEN_BYTES 16

#define BLANKS " \t"
#define LINE_ENDS "\r\n"
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-@"

#define WRITER (PERMISSION_READ | PERMISSION_CONSUME | PERMISSION_WRITE)

static const struct {
    const char *name;
    enum permission permission;
    unsigned granted;
} permissions[] = {
    {"read", PERMISSION_READ, PERMISSION_READ},
    {"consume", PERMISSION_CONSUME, PERMISSION_READ | PERMISSION_CONSUME},
    {"write", PERMISSION_WRITE, WRITER},
    {"erase", PERMISSION_ERASE, PERMISSION_READ | PERMISSION_ERASE},
};

const char *permission_name(enum permission permission)
{
    for (size_t i = 0; i < COUNT_OF(permissions); i++) {
        if (permissions[i].permission == permission) {
            return permissions[i].name;
        }
    }
    return "";
}

const struct token *tokens_find(const token_vector *tokens, struct slice text)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    if (SHA256(text.bytes, text.size, digest) == NULL) {
        return NULL;
    }
    for (size_t i = 0; i < tokens->count; i++) {
        if (CRYPTO_memcmp(tokens->items[i].digest, digest, sizeof digest) == 0) {
            return &tokens->items[i];
        }
    }
    return NULL;
}

static tally_status add(token_vector *tokens, const struct bearer *bearer, struct slice text,
                        int least_bytes, struct call *call)
{
    size_t visible = 0;
    while (visible < text.size && text.bytes[visible] > ' ' && text.bytes[visible] < 0x7f) {
        visible++;
    }
    if (visible < text.size || text.size < (size_t)least_bytes || text.size > MOST_TOKEN_BYTES) {
        return call_fail(call, TALLY_INVALID,
                         "a token has %d to %d visible ASCII characters, without blanks",
                         least_bytes, MOST_TOKEN_BYTES);
    }
    if (tokens_find(tokens, text) != NULL) {
        return call_fail(call, TALLY_INVALID, "each token must differ from the others");
    }
    if (tokens->count == MOST_TOKENS) {
        return call_fail(call, TALLY_INVALID, "a server takes %d tokens at most", MOST_TOKENS);
    }
    struct token token = {.bearer = *bearer};
    bool hashed = SHA256(text.bytes, text.size, token.digest) != NULL;
    vector_append(tokens, &token, 1);
    return hashed && !tokens->failed ? TALLY_OK : call_no_memory(call);
}

/* ---- The list ---- */

/* Empty at the end of the line. */
static struct slice take_word(const char **text)
{
    const char *word = *text + strspn(*text, BLANKS);
    size_t size = strcspn(word, BLANKS LINE_ENDS);
    *text = word + size;
    return (struct slice){(const uint8_t *)word, size};
}

/* 0 if one of them is unknown. */
static unsigned parse_permissions(struct slice list)
{
    unsigned all = 0;
    for (size_t at = 0; at <= list.size;) {
        struct slice name = {list.bytes + at,
                             strcspn((const char *)list.bytes + at, "," BLANKS LINE_ENDS)};
        size_t i = 0;
        while (i < COUNT_OF(permissions) &&
               (strlen(permissions[i].name) != name.size ||
                memcmp(permissions[i].name, name.bytes, name.size) != 0)) {
            i++;
        }
        if (i == COUNT_OF(permissions)) {
            return 0;
        }
        all |= permissions[i].granted;
        at += name.size + 1;
    }
    return all;
}

static tally_status parse_line(const char *line, token_vector *tokens, struct call *call)
{
    struct slice name = take_word(&line);
    if (name.size == 0 || name.bytes[0] == '#') {
        return TALLY_OK;
    }
    struct bearer bearer = {.permissions = parse_permissions(take_word(&line))};
    struct slice token = take_word(&line);
    if (token.size == 0 || take_word(&line).size > 0) {
        return call_fail(call, TALLY_INVALID,
                         "write a name, permissions and a token, as in: api write,erase TOKEN");
    }
    if (name.size > TOKEN_MAX_NAME_BYTES ||
        strspn((const char *)name.bytes, NAME_CHARACTERS) != name.size) {
        return call_fail(call, TALLY_INVALID, "a name has 1 to %d letters, digits, or any of ._-@",
                         TOKEN_MAX_NAME_BYTES);
    }
    if (bearer.permissions == 0) {
        return call_fail(call, TALLY_INVALID, "the permissions are read, consume, write and erase");
    }
    memcpy(bearer.name, name.bytes, name.size);
    return add(tokens, &bearer, token, LEAST_TOKEN_BYTES, call);
}

static tally_status parse_list(const char *text, token_vector *tokens, struct call *call)
{
    size_t before = tokens->count;
    for (size_t number = 1; *text != '\0'; number++) {
        tally_status status = parse_line(text, tokens, call);
        if (status != TALLY_OK) {
            return call_wrap(call, status, "the list of tokens, line %zu", number);
        }
        text += strcspn(text, LINE_ENDS);
        text += *text == '\r';
        text += *text == '\n';
    }
    return tokens->count > before
               ? TALLY_OK
               : call_fail(call, TALLY_INVALID, "the list of tokens has no token");
}

tally_status tokens_parse(const struct token_texts *texts, token_vector *tokens, struct call *call)
{
    static const struct bearer writer = {"write-token", WRITER};
    static const struct bearer reader = {"read-token", PERMISSION_READ};
    tally_status status = TALLY_OK;
    if (texts->write_token != NULL) {
        status = add(tokens, &writer, slice_of_text(texts->write_token), 1, call);
    }
    if (status == TALLY_OK && texts->read_token != NULL) {
        status = add(tokens, &reader, slice_of_text(texts->read_token), 1, call);
        call_wrap(call, status, "the read-only token");
    }
    return status == TALLY_OK && texts->list != NULL ? parse_list(texts->list, tokens, call)
                                                     : status;
}
