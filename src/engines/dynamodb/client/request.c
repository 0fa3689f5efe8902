#include "engines/dynamodb/client/request.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/base64.h"

void ddb_put(struct request *request, const char *format, ...)
{
    char text[KIB];
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    assert(size >= 0 && (size_t)size < sizeof text);
    for (char *quote = strchr(text, '\''); quote != NULL; quote = strchr(quote, '\'')) {
        *quote = '"';
    }
    buffer_put(&request->body, text, (size_t)size);
}

void ddb_put_bytes(struct request *request, struct slice bytes)
{
    ddb_put(request, "{'B':'");
    base64_encode(&request->body, bytes);
    ddb_put(request, "'}");
}

void ddb_put_key(struct request *request, const struct address *address)
{
    ddb_put(request, "'PK':");
    address_put_partition(&request->body, address);
    ddb_put(request, ",'SK':");
    address_put_sort(&request->body, address);
}

void ddb_close_to(struct request *request, size_t depth)
{
    while (request->depth > depth) {
        buffer_put_byte(&request->body, (uint8_t)request->closers[--request->depth]);
    }
}

const struct node *ddb_item(const struct request *request)
{
    const struct node *item = node_get(request->reply.root, "Item");
    return item != NULL ? item : node_get(request->reply.root, "Attributes");
}

void ddb_free(struct request *requests, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        buffer_free(&requests[i].body);
        ddb_reply_free(&requests[i].reply);
    }
}
