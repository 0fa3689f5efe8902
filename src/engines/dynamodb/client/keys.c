#include "engines/dynamodb/client/keys.h"

#include <inttypes.h>
#include <stdlib.h>

#include "json/writer.h"

static const char id_digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz-_";

size_t address_namespace_size(const char *text)
{
    size_t size = strspn(text, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz-_.");
    return size <= MAX_NAMESPACE_BYTES ? size : 0;
}

static size_t prefix_size(const char *partition)
{
    size_t size = address_namespace_size(partition);
    return size > 0 && partition[size] == '/' ? size + 1 : 0;
}

void address_put_partition(struct buffer *out, const char *prefix, const struct address *address)
{
    if (address->kind == ITEM_SEQUENCE) {
        buffer_printf(out, "{\"S\":\"%s_SEQ\"}", prefix);
    } else {
        buffer_printf(out, "{\"S\":\"%s%c%" PRIu64 "#%" PRIu64 "\"}", prefix, (char)address->kind,
                      address->generation, address->kind == ITEM_MANIFEST ? 0 : address->major);
    }
}

void address_put_sort(struct buffer *out, const struct address *address)
{
    buffer_put_text(out, "{\"S\":");
    if (address->name != NULL) {
        json_put_string(out, address->name);
    } else if (address->kind == ITEM_SEQUENCE) {
        buffer_put_text(out, "\"_SEQ\"");
    } else if (address->kind == ITEM_MANIFEST) {
        buffer_printf(out, "\"%020" PRIu64 "#%020" PRIu64 "\"", address->major, address->minor);
    } else {
        buffer_printf(out, "\"%020" PRIu64 "\"", address->minor);
    }
    buffer_put_byte(out, '}');
}

/* Takes digits, and the `end` after them, off the front of `*text`. */
static bool take_number(const char **text, char end, uint64_t *number)
{
    const char *start = *text;
    for (*number = 0; **text >= '0' && **text <= '9'; ++*text) {
        if (__builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, (uint64_t)(**text - '0'), number)) {
            return false;
        }
    }
    return *text != start && *(*text)++ == end;
}

bool address_parse(const struct node *item, struct address *address)
{
    const char *partition = attribute_text(item, "PK");
    const char *sort = attribute_text(item, "SK");
    partition += prefix_size(partition);
    *address = (struct address){.kind = (enum item_kind)(unsigned char)partition[0]};
    if (strcmp(partition, "_SEQ") == 0) {
        return strcmp(sort, "_SEQ") == 0;
    }
    if (partition[0] == '\0' || strchr("FEPIJGTLAMCKNRS", *partition++) == NULL ||
        !take_number(&partition, '#', &address->generation) ||
        !take_number(&partition, '\0', &address->major)) {
        return false;
    }
    if (address->kind == ITEM_COUNTER || address->kind == ITEM_CHECKPOINT ||
        address->kind == ITEM_ENTRY) {
        address->name = sort;
        return sort[0] != '\0';
    }
    return (address->kind != ITEM_MANIFEST || take_number(&sort, '#', &address->major)) &&
           take_number(&sort, '\0', &address->minor);
}

bool address_is_in_namespace(const struct node *item)
{
    return prefix_size(attribute_text(item, "PK")) > 0 && address_parse(item, &(struct address){0});
}

int address_compare(const void *left, const void *right)
{
    const struct address *a = left;
    const struct address *b = right;
    const uint64_t pairs[][2] = {{a->kind, b->kind},
                                 {a->generation, b->generation},
                                 {a->major, b->major},
                                 {a->minor, b->minor}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        if (pairs[i][0] != pairs[i][1]) {
            return pairs[i][0] < pairs[i][1] ? -1 : 1;
        }
    }
    return 0;
}

void address_sort_distinct(address_vector *addresses)
{
    vector_sort(addresses, address_compare);
    struct address *list = addresses->items;
    size_t kept = 0;
    for (size_t i = 0; i < addresses->count; i++) {
        if (kept == 0 || address_compare(&list[kept - 1], &list[i]) != 0) {
            list[kept++] = list[i];
        }
    }
    addresses->count = kept;
}

void address_encode(struct buffer *out, const struct address *address)
{
    buffer_put_byte(out, (uint8_t)address->kind);
    buffer_put_varint(out, address->generation);
    buffer_put_varint(out, address->major);
    buffer_put_varint(out, address->minor);
}

bool address_decode_all(struct slice list, address_vector *addresses)
{
    struct decoder input = decoder_of(list);
    while (input.left > 0) {
        uint8_t kind = decode_byte(&input);
        if (kind == 0 || strchr("EPIJGLA", kind) == NULL) {
            return false;
        }
        struct address address = {.kind = (enum item_kind)kind};
        address.generation = decode_varint(&input);
        address.major = decode_varint(&input);
        address.minor = decode_varint(&input);
        vector_push(addresses, address);
    }
    return !input.failed;
}

struct id_text address_id_text(uint64_t id)
{
    struct id_text out = {{0}};
    for (size_t i = 0; i < ID_DIGITS; i++, id >>= 6) {
        out.text[i] = id_digits[id & 63];
    }
    return out;
}

uint64_t address_id_parse(const char *text)
{
    if (strspn(text, id_digits) != ID_DIGITS) {
        return 0;
    }
    uint64_t id = 0;
    for (size_t i = ID_DIGITS; i-- > 0;) {
        id = id << 6 | (uint64_t)(strchr(id_digits, text[i]) - id_digits);
    }
    return strcmp(address_id_text(id).text, text) == 0 ? id : 0;
}
