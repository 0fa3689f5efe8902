#include "aws/credentials/dpop.h"

#include <inttypes.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include "base/base64.h"
#include "json/writer.h"

#define NUMBER_BYTES ((size_t)32) /* of a coordinate, or of half a signature */
#define PUBLIC_KEY_BYTES 91       /* in DER, which ends with the two coordinates */
#define MAX_SIGNATURE_BYTES 72    /* in DER */

/* Goes by the content, whatever the PEM label says, as botocore does. */
static EVP_PKEY *read_key(const char *pem)
{
    BIO *input = BIO_new_mem_buf(pem, -1);
    char *label = NULL;
    char *headers = NULL;
    unsigned char *der = NULL;
    long size = 0;
    EVP_PKEY *key = NULL;
    if (input != NULL && PEM_read_bio(input, &label, &headers, &der, &size) == 1) {
        const unsigned char *at = der;
        key = d2i_AutoPrivateKey(NULL, &at, size);
    }
    OPENSSL_clear_free(der, (size_t)size);
    OPENSSL_free(headers);
    OPENSSL_free(label);
    BIO_free(input);
    return key;
}

static void put_base64url(struct buffer *out, struct slice bytes)
{
    size_t at = out->size;
    base64_encode(out, bytes);
    for (; at < out->size && out->bytes[at] != '='; at++) {
        if (out->bytes[at] == '+' || out->bytes[at] == '/') {
            out->bytes[at] = out->bytes[at] == '+' ? '-' : '_';
        }
    }
    out->size = at;
}

/* Adds `json` and then frees it. */
static void put_part(struct buffer *jwt, struct buffer *json)
{
    put_base64url(jwt, buffer_slice(json));
    jwt->failed |= json->failed;
    buffer_free(json);
}

static bool put_header(struct buffer *jwt, EVP_PKEY *key)
{
    uint8_t der[PUBLIC_KEY_BYTES];
    uint8_t *end = der;
    if (EVP_PKEY_base_id(key) != EVP_PKEY_EC || i2d_PUBKEY(key, NULL) != PUBLIC_KEY_BYTES ||
        i2d_PUBKEY(key, &end) != PUBLIC_KEY_BYTES) {
        return false;
    }
    struct buffer json = {0};
    buffer_put_text(&json,
                    "{\"typ\":\"dpop+jwt\",\"alg\":\"ES256\",\"jwk\":{\"kty\":\"EC\",\"x\":\"");
    put_base64url(&json, (struct slice){end - 2 * NUMBER_BYTES, NUMBER_BYTES});
    buffer_put_text(&json, "\",\"y\":\"");
    put_base64url(&json, (struct slice){end - NUMBER_BYTES, NUMBER_BYTES});
    buffer_put_text(&json, "\",\"crv\":\"P-256\"}}");
    put_part(jwt, &json);
    return true;
}

/* The id has the form of a random UUID. */
static void put_claims(struct buffer *jwt, const char *url, const struct host *host)
{
    uint64_t high = host->random(host);
    uint64_t low = host->random(host);
    struct buffer json = {0};
    buffer_put_text(&json, "{\"htm\":\"POST\",\"htu\":");
    json_put_string(&json, url);
    buffer_printf(&json, ",\"iat\":%" PRId64, host->wall_us(host) / SECOND_US);
    buffer_printf(&json,
                  ",\"jti\":\"%08" PRIx64 "-%04" PRIx64 "-4%03" PRIx64 "-8%03" PRIx64 "-%012" PRIx64
                  "\"}",
                  high >> 32, high >> 16 & 0xffff, high & 0xfff, low & 0xfff, low >> 16);
    buffer_put_byte(jwt, '.');
    put_part(jwt, &json);
}

/* OpenSSL gives the signature's two numbers in DER, and a JWT has them side by side. */
static bool put_signature(struct buffer *jwt, EVP_PKEY *key)
{
    uint8_t der[MAX_SIGNATURE_BYTES];
    size_t size = sizeof der;
    const uint8_t *at = der;
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool ok = context != NULL && EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, key) == 1 &&
              EVP_DigestSign(context, der, &size, jwt->bytes, jwt->size) == 1;
    EVP_MD_CTX_free(context);

    uint8_t pair[2 * NUMBER_BYTES];
    ECDSA_SIG *signature = ok ? d2i_ECDSA_SIG(NULL, &at, (long)size) : NULL;
    ok = signature != NULL && BN_bn2binpad(ECDSA_SIG_get0_r(signature), pair, NUMBER_BYTES) > 0 &&
         BN_bn2binpad(ECDSA_SIG_get0_s(signature), pair + NUMBER_BYTES, NUMBER_BYTES) > 0;
    ECDSA_SIG_free(signature);
    if (ok) {
        buffer_put_byte(jwt, '.');
        put_base64url(jwt, (struct slice){pair, sizeof pair});
    }
    return ok;
}

tally_status dpop_prove(const char *pem, const char *url, struct arena *arena, const char **proof,
                        struct call *call)
{
    struct buffer jwt = {0};
    EVP_PKEY *key = read_key(pem);
    bool usable = key != NULL && put_header(&jwt, key);
    put_claims(&jwt, url, call->host);
    *proof = usable && put_signature(&jwt, key) && !jwt.failed
                 ? arena_text(arena, jwt.bytes, jwt.size)
                 : NULL;
    buffer_free(&jwt);
    EVP_PKEY_free(key);
    ERR_clear_error(); /* or the thread's next TLS call would take the errors for its own */
    if (!usable) {
        return call_fail(call, TALLY_IO, "its dpopKey is not a P-256 key");
    }
    return *proof == NULL ? call_no_memory(call) : TALLY_OK;
}
