/* The attributes of items in a reply's tree. */
#include "base/text.h"
#include "engines/dynamodb/client/reply.h"

const char *attribute_text(const struct node *item, const char *name)
{
    return node_text(node_get(node_get(item, name), "S"));
}

struct slice attribute_bytes(const struct node *item, const char *name)
{
    const struct node *bytes = node_get(node_get(item, name), "B");
    return bytes != NULL && bytes->kind == NODE_BYTES ? bytes->value : (struct slice){0};
}

const struct node *attribute_map(const struct node *item, const char *name)
{
    return node_get(node_get(item, name), "M");
}

bool attribute_u64(const struct node *item, const char *name, uint64_t *value)
{
    return text_to_u64(node_text(node_get(node_get(item, name), "N")), value);
}

bool attribute_i64(const struct node *item, const char *name, int64_t *value)
{
    return text_to_i64(node_text(node_get(node_get(item, name), "N")), value);
}

static size_t value_size(const struct node *typed)
{
    if (typed == NULL) {
        return 0;
    }
    if (strcmp(typed->name, "N") == 0) {
        return 1 + (typed->value.size + 1) / 2;
    }
    if (typed->kind != NODE_OBJECT) {
        return typed->kind == NODE_LITERAL ? 1 : typed->value.size;
    }
    size_t size = 3 + node_item_size(typed);
    for (const struct node *member = typed->first; member != NULL; member = member->next) {
        size++;
    }
    return size;
}

size_t node_item_size(const struct node *item)
{
    size_t size = 0;
    for (const struct node *member = node_first(item); member != NULL; member = member->next) {
        size += strlen(member->name) + value_size(member->first);
    }
    return size;
}
