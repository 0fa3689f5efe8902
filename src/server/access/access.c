#include "server/access/access.h"

#include <strings.h>

#include "server/listener.h"

#define BEARER "Bearer "

tally_status access_init(struct access *access, const struct token_texts *texts, struct call *call)
{
    pthread_mutex_init(&access->mutex, NULL);
    tally_status status = access_reload(access, texts, call);
    access->has_tokens = access->tokens.count > 0;
    return status;
}

void access_destroy(struct access *access)
{
    vector_free(&access->tokens);
    pthread_mutex_destroy(&access->mutex);
}

tally_status access_reload(struct access *access, const struct token_texts *texts,
                           struct call *call)
{
    token_vector tokens = {0};
    tally_status status = tokens_parse(texts, &tokens, call);
    if (status == TALLY_OK) {
        pthread_mutex_lock(&access->mutex);
        token_vector old = access->tokens;
        access->tokens = tokens;
        access->version++;
        pthread_mutex_unlock(&access->mutex);
        tokens = old;
    }
    vector_free(&tokens);
    return status;
}

static struct bearer find_bearer(struct access *access, const char *authorization)
{
    struct bearer bearer = {0};
    if (authorization != NULL && strncasecmp(authorization, BEARER, strlen(BEARER)) == 0) {
        const char *text = authorization + strlen(BEARER);
        pthread_mutex_lock(&access->mutex);
        const struct token *token =
            tokens_find(&access->tokens, slice_of_text(text + strspn(text, " ")));
        bearer = token == NULL ? bearer : token->bearer;
        pthread_mutex_unlock(&access->mutex);
    }
    return bearer;
}

/* A browser tells where a request comes from, in one of these headers or both. */
static bool is_from_another_site(const struct credentials *credentials)
{
    const char *site = credentials->fetch_site;
    if (site != NULL && strcmp(site, "none") != 0 && strcmp(site, "same-origin") != 0) {
        return true;
    }
    const char *origin = credentials->origin;
    const char *host = origin == NULL ? NULL : strstr(origin, "://");
    return origin != NULL && (host == NULL || strcasecmp(host + 3, credentials->host) != 0);
}

/* A page can reach the server under a name of its own that it has pointed at this machine, but then
 * Host has that name. What needs no permission may be linked to from anywhere. */
static enum denial check_local(const struct credentials *credentials, enum permission needed)
{
    union socket_address address;
    if (credentials->host == NULL || !socket_address_parse(credentials->host, false, &address) ||
        !socket_address_is_loopback(&address)) {
        return DENIAL_HOST;
    }
    if (needed != PERMISSION_NONE && is_from_another_site(credentials)) {
        return DENIAL_SITE;
    }
    return needed == PERMISSION_ERASE ? DENIAL_PERMISSION : DENIAL_NONE;
}

struct verdict access_check(struct access *access, const struct credentials *credentials,
                            enum permission needed)
{
    struct verdict verdict = {.version = access->version};
    if (!access->has_tokens) {
        verdict.denial = check_local(credentials, needed);
        return verdict;
    }
    verdict.bearer = find_bearer(access, credentials->authorization);
    if ((verdict.bearer.permissions & needed) != needed) {
        verdict.denial = verdict.bearer.permissions == 0 ? DENIAL_TOKEN : DENIAL_PERMISSION;
    }
    return verdict;
}
