#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/vector.h"

/* Makes room for `size` more bytes. */
static bool reserve(struct buffer *buffer, size_t size)
{
    if (buffer->bytes == NULL || size > buffer->capacity - buffer->size) {
        buffer->bytes =
            vector_grow(buffer->bytes, 1, buffer->size, size, &buffer->capacity, &buffer->failed);
    }
    return !buffer->failed;
}

void *buffer_extend(struct buffer *buffer, size_t size)
{
    if (!reserve(buffer, size)) {
        return NULL;
    }
    buffer->size += size;
    return buffer->bytes + buffer->size - size;
}

void buffer_put(struct buffer *buffer, const void *bytes, size_t size)
{
    void *room = buffer_extend(buffer, size);
    if (room != NULL && size > 0) {
        memcpy(room, bytes, size);
    }
}

void buffer_put_byte(struct buffer *buffer, uint8_t byte)
{
    buffer_put(buffer, &byte, 1);
}

void buffer_put_u64(struct buffer *buffer, uint64_t value)
{
    uint8_t *room = buffer_extend(buffer, sizeof value);
    if (room != NULL) {
        store_u64(room, value);
    }
}

void buffer_put_varint(struct buffer *buffer, uint64_t value)
{
    if (reserve(buffer, VARINT_MAX_BYTES)) {
        buffer->size += store_varint(buffer->bytes + buffer->size, value);
    }
}

void buffer_put_text(struct buffer *buffer, const char *text)
{
    buffer_put(buffer, text, strlen(text));
}

void buffer_put_string(struct buffer *buffer, const char *text)
{
    buffer_put(buffer, text, strlen(text) + 1);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (size < 0 || !reserve(buffer, (size_t)size + 1)) {
        buffer->failed = true;
        return;
    }
    va_start(arguments, format);
    vsnprintf((char *)buffer->bytes + buffer->size, (size_t)size + 1, format, arguments);
    va_end(arguments);
    buffer->size += (size_t)size;
}

const char *buffer_text(struct buffer *buffer)
{
    if (!reserve(buffer, 1)) {
        return NULL;
    }
    buffer->bytes[buffer->size] = '\0';
    return (const char *)buffer->bytes;
}

void buffer_clear(struct buffer *buffer)
{
    buffer->size = 0;
    buffer->failed = false;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (struct buffer){0};
}
