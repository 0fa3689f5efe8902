#include "server/access.h"

#include <openssl/crypto.h>
#include <string.h>
#include <strings.h>

#include "server/listener.h"

#define BEARER "Bearer "

static bool token_set(struct token *token, const char *text)
{
    size_t size = strlen(text);
    *token = (struct token){.given = size > 0 && size <= sizeof token->text};
    memcpy(token->text, text, LESSER(size, sizeof token->text));
    return token->given;
}

static bool token_equals(const struct token *a, const struct token *b)
{
    return a->given && b->given && CRYPTO_memcmp(a->text, b->text, sizeof a->text) == 0;
}

static tally_status take_token(const char *what, const char *text, struct token *token,
                               struct call *call)
{
    if (text == NULL) {
        return TALLY_OK;
    }
    const char *end = text;
    while (*end > ' ' && *end < 0x7f) {
        end++;
    }
    if (*end != '\0' || !token_set(token, text)) {
        return call_fail(call, TALLY_INVALID,
                         "the %s must be 1 to %d visible ASCII characters, without blanks", what,
                         SERVER_MAX_TOKEN_BYTES);
    }
    return TALLY_OK;
}

tally_status access_init(struct access *access, const struct server_options *options,
                         struct call *call)
{
    tally_status status = take_token("token", options->token, &access->writer, call);
    if (status == TALLY_OK) {
        status = take_token("read-only token", options->read_token, &access->reader, call);
    }
    if (status == TALLY_OK && token_equals(&access->writer, &access->reader)) {
        return call_fail(call, TALLY_INVALID, "the read-only token must differ from the other");
    }
    return status;
}

static enum right right_of_bearer(const struct access *access, const char *authorization)
{
    if (authorization == NULL || strncasecmp(authorization, BEARER, strlen(BEARER)) != 0) {
        return RIGHT_NONE;
    }
    struct token shown;
    const char *text = authorization + strlen(BEARER);
    token_set(&shown, text + strspn(text, " "));
    if (token_equals(&shown, &access->writer)) {
        return RIGHT_WRITE;
    }
    return token_equals(&shown, &access->reader) ? RIGHT_READ : RIGHT_NONE;
}

static struct denial check_bearer(const struct access *access, const char *authorization,
                                  enum right needed)
{
    enum right right = right_of_bearer(access, authorization);
    if (right >= needed) {
        return (struct denial){0};
    }
    if (right == RIGHT_NONE) {
        return (struct denial){.reason = "send a valid token, as Authorization: Bearer TOKEN",
                               .needs_token = true};
    }
    return (struct denial){.reason = "this token may only read"};
}

/* A page can reach the server under a name of its own that it has pointed at this machine, but then
 * Host has that name. Under our name, its browser tells where the request comes from. */
static struct denial check_local(const struct credentials *credentials)
{
    const char *host = credentials->host;
    const char *site = credentials->fetch_site;
    union socket_address address;
    if (host == NULL || !socket_address_parse(host, false, &address) ||
        !socket_address_is_loopback(&address)) {
        return (struct denial){.reason = "a server without a token answers only if Host is "
                                         "localhost, 127.0.0.1 or [::1]"};
    }
    if (credentials->origin != NULL || (site != NULL && strcmp(site, "none") != 0)) {
        return (struct denial){.reason = "a server without a token does not answer web pages"};
    }
    return (struct denial){0};
}

struct denial access_check(const struct access *access, const struct credentials *credentials,
                           enum right needed)
{
    return access_has_tokens(access) ? check_bearer(access, credentials->authorization, needed)
                                     : check_local(credentials);
}
