/* Bytes: a borrowed slice, a growable buffer to encode into, and a decoder to take them apart.
 *
 * The buffer and the decoder remember a failure and do nothing after it, so their users check once,
 * at the end. Fixed-width numbers are little-endian; varints are unsigned LEB128. */
#ifndef TALLY_BASE_BUFFER_H
#define TALLY_BASE_BUFFER_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/macros.h"

#define VARINT_MAX_BYTES 10

struct slice {
    const uint8_t *bytes;
    size_t size;
};

static inline struct slice slice_of_text(const char *text)
{
    return (struct slice){(const uint8_t *)text, strlen(text)};
}

/* These convert between the machine's byte order and the named one, in either direction. */
static inline uint64_t little_endian_u64(uint64_t value)
{
    return __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? value : __builtin_bswap64(value);
}

static inline uint64_t big_endian_u64(uint64_t value)
{
    return __builtin_bswap64(little_endian_u64(value));
}

/* As memcpy, but returns the end of the copy. */
static inline void *store_bytes(void *to, const void *bytes, size_t size)
{
    return (uint8_t *)memcpy(to, bytes, size) + size;
}

static inline uint64_t load_u64(const uint8_t *bytes)
{
    uint64_t value;
    memcpy(&value, bytes, sizeof value);
    return little_endian_u64(value);
}

static inline void store_u64(uint8_t *bytes, uint64_t value)
{
    value = little_endian_u64(value);
    memcpy(bytes, &value, sizeof value);
}

/* Returns the number of bytes written. */
static inline size_t store_varint(uint8_t *bytes, uint64_t value)
{
    size_t size = 0;
    for (; value >= 0x80; value >>= 7) {
        bytes[size++] = (uint8_t)(value | 0x80);
    }
    bytes[size++] = (uint8_t)value;
    return size;
}

/* Starts zeroed. For an array of anything but bytes, see vector.h. */
struct buffer {
    uint8_t *bytes;
    size_t size;
    size_t capacity;
    bool failed; /* out of memory */
};

/* Adds `size` bytes for the caller to fill; NULL on failure. */
void *buffer_extend(struct buffer *buffer, size_t size);

void buffer_put(struct buffer *buffer, const void *bytes, size_t size);
void buffer_put_byte(struct buffer *buffer, uint8_t byte);
void buffer_put_u64(struct buffer *buffer, uint64_t value);
void buffer_put_varint(struct buffer *buffer, uint64_t value);
void buffer_put_text(struct buffer *buffer, const char *text);   /* without its NUL */
void buffer_put_string(struct buffer *buffer, const char *text); /* with it */
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);

/* The contents with a NUL after them, which `size` does not count; NULL on failure. */
const char *buffer_text(struct buffer *buffer);

static inline struct slice buffer_slice(const struct buffer *buffer)
{
    return (struct slice){buffer->bytes, buffer->size};
}

/* Empties the buffer and forgets a failure, keeping the memory. */
void buffer_clear(struct buffer *buffer);
void buffer_free(struct buffer *buffer);

/* Reads what may be damaged or hostile. After a failure it gives zeroes and empty strings. */
struct decoder {
    const uint8_t *at;
    size_t left;
    bool failed;
};

static inline struct decoder decoder_of(struct slice slice)
{
    return (struct decoder){slice.bytes, slice.size, false};
}

static inline void decoder_fail(struct decoder *decoder)
{
    decoder->left = 0;
    decoder->failed = true;
}

static inline struct slice decode_bytes(struct decoder *decoder, uint64_t size)
{
    struct slice slice = {decoder->at, 0};
    if (size > decoder->left) {
        decoder_fail(decoder);
    } else if (size > 0) {
        slice.size = (size_t)size;
        decoder->at += slice.size;
        decoder->left -= slice.size;
    }
    return slice;
}

static inline uint8_t decode_byte(struct decoder *decoder)
{
    struct slice slice = decode_bytes(decoder, 1);
    return slice.size == 1 ? slice.bytes[0] : 0;
}

static inline uint64_t decode_u64(struct decoder *decoder)
{
    struct slice slice = decode_bytes(decoder, sizeof(uint64_t));
    return slice.size == sizeof(uint64_t) ? load_u64(slice.bytes) : 0;
}

static inline uint64_t decode_varint(struct decoder *decoder)
{
    if (decoder->left > 0 && *decoder->at < 0x80) {
        decoder->left--;
        return *decoder->at++;
    }
    if (decoder->left > 1 && decoder->at[1] < 0x80) {
        decoder->left -= 2;
        decoder->at += 2;
        return (decoder->at[-2] & 0x7fU) | (uint64_t)decoder->at[-1] << 7;
    }
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && decoder->left > 0; shift += 7) {
        uint8_t byte = *decoder->at++;
        decoder->left--;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            return value;
        }
    }
    decoder_fail(decoder);
    return 0;
}

/* A string that ends with NUL, in place. */
static inline const char *decode_string(struct decoder *decoder)
{
    const uint8_t *end = decoder->left > 0 ? memchr(decoder->at, 0, decoder->left) : NULL;
    if (end == NULL) {
        decoder_fail(decoder);
        return "";
    }
    return (const char *)decode_bytes(decoder, (uint64_t)(end - decoder->at) + 1).bytes;
}

/* Whether everything was decoded, and nothing is left over. */
static inline bool decoder_done(const struct decoder *decoder)
{
    return !decoder->failed && decoder->left == 0;
}

#endif
