#include "base/base64.h"

#include <limits.h>
#include <openssl/evp.h>

void base64_encode(struct buffer *out, struct slice bytes)
{
    assert(bytes.size < INT_MAX / 2);
    uint8_t *text = buffer_extend(out, (bytes.size + 2) / 3 * 4 + 1);
    if (text != NULL) {
        EVP_EncodeBlock(text, bytes.bytes, (int)bytes.size);
        out->size--; /* its NUL */
    }
}

bool base64_decode(struct buffer *out, struct slice text)
{
    if (text.size % 4 != 0 || text.size > INT_MAX) {
        return false;
    }
    size_t size = text.size / 4 * 3;
    uint8_t *bytes = buffer_extend(out, size);
    if (bytes == NULL || size == 0) {
        return true;
    }

    /* OpenSSL decodes '=' as zero bits wherever it stands, and trims blanks at either end. */
    const uint8_t *end = text.bytes + text.size;
    size_t padding = end[-1] != '=' ? 0 : 1 + (size_t)(end[-2] == '=');
    bool valid = EVP_DecodeBlock(bytes, text.bytes, (int)text.size) == (int)size &&
                 memchr(text.bytes, '=', text.size - padding) == NULL;
    out->size -= valid ? padding : size;
    return valid;
}
