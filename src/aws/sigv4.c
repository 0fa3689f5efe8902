#include "aws/sigv4.h"

#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <time.h>

#define ALGORITHM "AWS4-HMAC-SHA256"
#define DAY_BYTES 8
#define HEX_BYTES (2 * SHA256_DIGEST_LENGTH + 1)

/* Its first DAY_BYTES are the day. */
struct stamp {
    char text[sizeof "20260131T235959Z"];
};

static struct stamp stamp_of(const struct signer *signer)
{
    struct stamp stamp;
    struct tm parts;
    time_t seconds = (time_t)(signer->wall_us / SECOND_US);
    if (strftime(stamp.text, sizeof stamp.text, "%Y%m%dT%H%M%SZ", gmtime_r(&seconds, &parts)) ==
        0) {
        return (struct stamp){"99991231T235959Z"};
    }
    return stamp;
}

/* ctype.h would follow the program's locale. */
static char lower(char letter)
{
    return (char)(letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter);
}

static const char *lower_copy(const char *text, struct arena *arena)
{
    char *copy = arena_text(arena, text, strlen(text));
    for (char *at = copy; at != NULL && *at != '\0'; at++) {
        *at = lower(*at);
    }
    return copy;
}

static void put_escaped_byte(struct buffer *out, char byte)
{
    if ((lower(byte) >= 'a' && lower(byte) <= 'z') || strchr("0123456789-._~", byte) != NULL) {
        buffer_put_byte(out, (uint8_t)byte);
    } else {
        buffer_printf(out, "%%%02X", (unsigned char)byte);
    }
}

void sigv4_put_escaped(struct buffer *out, const char *text)
{
    for (; *text != '\0'; text++) {
        put_escaped_byte(out, *text);
    }
}

static void to_hex(const uint8_t digest[SHA256_DIGEST_LENGTH], char hex[HEX_BYTES])
{
    for (size_t i = 0; i < HEX_BYTES - 1; i++) {
        hex[i] = "0123456789abcdef"[digest[i / 2] >> (i % 2 == 0 ? 4 : 0) & 0xf];
    }
    hex[HEX_BYTES - 1] = '\0';
}

static bool hash_to_hex(struct slice bytes, char hex[HEX_BYTES])
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    if (SHA256(bytes.bytes, bytes.size, digest) == NULL) {
        return false;
    }
    to_hex(digest, hex);
    return true;
}

/* `mac` may be the key. */
static bool hmac(struct slice key, struct slice text, uint8_t mac[SIGV4_KEY_BYTES])
{
    return HMAC(EVP_sha256(), key.bytes, (int)key.size, text.bytes, text.size, mac, NULL) != NULL;
}

bool sigv4_derive_key(struct signer *signer)
{
    struct stamp stamp = stamp_of(signer);
    struct slice day = {(const uint8_t *)stamp.text, DAY_BYTES};
    struct slice key = {signer->key, SIGV4_KEY_BYTES};
    struct buffer seed = {0};
    buffer_printf(&seed, "AWS4%s", signer->credentials.secret);
    bool ok = !seed.failed && hmac(buffer_slice(&seed), day, signer->key) &&
              hmac(key, slice_of_text(signer->region), signer->key) &&
              hmac(key, slice_of_text(signer->service), signer->key) &&
              hmac(key, slice_of_text("aws4_request"), signer->key);
    buffer_free(&seed);
    return ok;
}

static const char *scope_of(const struct signer *signer, const char *stamp, struct arena *arena)
{
    return arena_printf(arena, "%.*s/%s/%s/aws4_request", DAY_BYTES, stamp, signer->region,
                        signer->service);
}

/* Takes the canonical request up to the hash of its body, and frees it. */
static bool sign_canonical(const struct signer *signer, const char *stamp, const char *scope,
                           struct buffer *text, struct slice body, char signature[HEX_BYTES])
{
    char hash[HEX_BYTES] = "";
    bool ok = hash_to_hex(body, hash);
    buffer_put_text(text, hash);
    ok = ok && !text->failed && hash_to_hex(buffer_slice(text), hash);

    uint8_t mac[SIGV4_KEY_BYTES] = {0};
    buffer_clear(text);
    buffer_printf(text, ALGORITHM "\n%s\n%s\n%s", stamp, scope, hash);
    ok = ok && !text->failed &&
         hmac((struct slice){signer->key, SIGV4_KEY_BYTES}, buffer_slice(text), mac);
    to_hex(mac, signature);
    buffer_free(text);
    return ok;
}

/* The path is escaped a second time, and a run of slashes counts as one. */
static void put_path(struct buffer *out, const char *path)
{
    for (; *path != '\0'; path++) {
        if (*path != '/') {
            put_escaped_byte(out, *path);
        } else if (path[1] != '/') {
            buffer_put_byte(out, '/');
        }
    }
}

/* Without spaces at the ends, and with each run of them as one. */
static void put_header_value(struct buffer *out, const char *value)
{
    for (value += strspn(value, " "); *value != '\0';) {
        size_t size = strcspn(value, " ");
        buffer_put(out, value, size);
        value += size + strspn(value + size, " ");
        if (*value != '\0') {
            buffer_put_byte(out, ' ');
        }
    }
}

static int compare_headers(const void *a, const void *b)
{
    return strcmp(((const struct http_header *)a)->name, ((const struct http_header *)b)->name);
}

/* Adds the canonical headers to `out`, and their names to `names`. */
static bool put_headers(struct buffer *out, struct buffer *names,
                        const struct http_request *request, struct arena *arena)
{
    struct http_header sorted[HTTP_MAX_HEADERS];
    size_t count = http_header_count(request);
    for (size_t i = 0; i < count; i++) {
        const char *name = lower_copy(request->headers[i].name, arena);
        if (name == NULL) {
            return false;
        }
        sorted[i] = (struct http_header){name, request->headers[i].value};
    }
    qsort(sorted, count, sizeof *sorted, compare_headers);
    for (size_t i = 0; i < count; i++) {
        buffer_put_text(out, sorted[i].name);
        buffer_put_byte(out, ':');
        put_header_value(out, sorted[i].value);
        buffer_put_byte(out, '\n');
        buffer_put_text(names, i > 0 ? ";" : "");
        buffer_put_text(names, sorted[i].name);
    }
    return buffer_text(names) != NULL;
}

static const char *authorization_of(const struct signer *signer, const struct http_request *request,
                                    const char *path, const char *stamp, struct arena *arena)
{
    const char *scope = scope_of(signer, stamp, arena);
    const char *authorization = NULL;
    char signature[HEX_BYTES];
    struct buffer text = {0};
    struct buffer names = {0};
    buffer_printf(&text, "%s\n", request->method);
    put_path(&text, path);
    buffer_put_text(&text, "\n\n");
    if (scope != NULL && put_headers(&text, &names, request, arena)) {
        buffer_printf(&text, "\n%s\n", buffer_text(&names));
        if (sign_canonical(signer, stamp, scope, &text, request->body, signature)) {
            authorization =
                arena_printf(arena, ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s",
                             signer->credentials.key_id, scope, buffer_text(&names), signature);
        }
    }
    buffer_free(&names);
    buffer_free(&text);
    return authorization;
}

bool sigv4_sign(const struct signer *signer, struct http_request *request, struct arena *arena)
{
    const char *authority = strstr(request->url, "://");
    assert(authority != NULL);
    authority += strlen("://");
    const char *path = strchr(authority, '/');
    assert(path != NULL);

    struct stamp now = stamp_of(signer);
    const char *host = arena_text(arena, authority, (size_t)(path - authority));
    const char *stamp = arena_copy(arena, now.text, sizeof now.text);
    if (host == NULL || stamp == NULL) {
        return false;
    }
    http_set_header(request, "Authorization", NULL);
    http_set_header(request, "Host", host);
    http_set_header(request, "X-Amz-Date", stamp);
    http_set_header(request, "X-Amz-Security-Token", signer->credentials.token);
    const char *authorization = authorization_of(signer, request, path, stamp, arena);
    http_set_header(request, "Authorization", authorization);
    return authorization != NULL;
}

/* In the sorted order that signing needs. */
static void put_query(struct buffer *out, const struct signer *signer, const char *action,
                      const char *stamp, const char *scope, int lifetime_seconds)
{
    buffer_printf(out, "Action=%s&X-Amz-Algorithm=" ALGORITHM "&X-Amz-Credential=", action);
    sigv4_put_escaped(out, signer->credentials.key_id);
    sigv4_put_escaped(out, "/");
    sigv4_put_escaped(out, scope);
    buffer_printf(out, "&X-Amz-Date=%s&X-Amz-Expires=%d", stamp, lifetime_seconds);
    if (signer->credentials.token != NULL) {
        buffer_put_text(out, "&X-Amz-Security-Token=");
        sigv4_put_escaped(out, signer->credentials.token);
    }
    buffer_put_text(out, "&X-Amz-SignedHeaders=host");
}

bool sigv4_presign(const struct signer *signer, const char *hostname, const char *action,
                   int lifetime_seconds, struct arena *arena, const char **url)
{
    struct stamp stamp = stamp_of(signer);
    const char *scope = scope_of(signer, stamp.text, arena);
    const char *host = lower_copy(hostname, arena);
    if (scope == NULL || host == NULL) {
        return false;
    }
    struct buffer query = {0};
    put_query(&query, signer, action, stamp.text, scope, lifetime_seconds);
    *url = NULL;
    if (buffer_text(&query) != NULL) {
        char signature[HEX_BYTES];
        struct buffer text = {0};
        buffer_printf(&text, "GET\n/\n%s\nhost:%s\n\nhost\n", buffer_text(&query), host);
        if (sign_canonical(signer, stamp.text, scope, &text, slice_of_text(""), signature)) {
            *url = arena_printf(arena, "%s/?%s&X-Amz-Signature=%s", host, buffer_text(&query),
                                signature);
        }
    }
    buffer_free(&query);
    return *url != NULL;
}
