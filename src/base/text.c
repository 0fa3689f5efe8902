#include "base/text.h"

#include <errno.h>
#include <stdlib.h>

/* The length of the character beyond ASCII at `bytes`, or 0 if RFC 3629 has no such sequence. */
static size_t wide_character_size(const uint8_t *bytes, size_t left)
{
    uint8_t lead = bytes[0];
    size_t size = 2 + (size_t)(lead >= 0xe0) + (size_t)(lead >= 0xf0);
    if (lead < 0xc2 || lead > 0xf4 || size > left) {
        return 0;
    }
    for (size_t i = 1; i < size; i++) {
        if ((bytes[i] & 0xc0) != 0x80) {
            return 0;
        }
    }
    bool overlong = (lead == 0xe0 && bytes[1] < 0xa0) || (lead == 0xf0 && bytes[1] < 0x90);
    bool surrogate = lead == 0xed && bytes[1] >= 0xa0;
    bool beyond_unicode = lead == 0xf4 && bytes[1] >= 0x90;
    return overlong || surrogate || beyond_unicode ? 0 : size;
}

bool text_is_utf8(struct slice text)
{
    const uint64_t high_bits = UINT64_C(0x8080808080808080);
    for (size_t at = 0; at < text.size;) {
        size_t left = text.size - at;
        size_t size = 1;
        if (left >= sizeof high_bits && (load_u64(text.bytes + at) & high_bits) == 0) {
            size = sizeof high_bits;
        } else if (text.bytes[at] >= 0x80) {
            size = wide_character_size(text.bytes + at, left);
        }
        if (size == 0) {
            return false;
        }
        at += size;
    }
    return true;
}

size_t text_printable_prefix(struct slice text)
{
    size_t at = 0;
    while (at < text.size) {
        const uint8_t *bytes = text.bytes + at;
        size_t size = bytes[0] >= 0x20 && bytes[0] < 0x7f;
        if (bytes[0] >= 0x80) {
            size = wide_character_size(bytes, text.size - at);
        }
        if (size == 0 || (bytes[0] == 0xc2 && bytes[1] < 0xa0)) {
            break;
        }
        at += size;
    }
    return at;
}

void text_make_printable(char *text)
{
    size_t size = strlen(text);
    for (size_t at = 0; at < size; at++) {
        at += text_printable_prefix((struct slice){(const uint8_t *)text + at, size - at});
        if (at < size) {
            text[at] = '?';
        }
    }
}

static bool all_digits(const char *text)
{
    return text[0] != '\0' && text[strspn(text, "0123456789")] == '\0';
}

bool text_to_u64(const char *text, uint64_t *value)
{
    errno = 0;
    *value = strtoull(text, NULL, 10);
    return errno == 0 && all_digits(text);
}

bool text_to_i64(const char *text, int64_t *value)
{
    errno = 0;
    *value = strtoll(text, NULL, 10);
    return errno == 0 && all_digits(text + (text[0] == '-'));
}
