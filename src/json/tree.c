#include "json/tree.h"

#include "base/base64.h"
#include "base/syntax.h"

/* A DynamoDB item nests 32 deep at most, and takes two levels of JSON for each. */
#define MAX_DEPTH 72

struct tree {
    struct arena *arena;
    const struct node **tails[MAX_DEPTH + 1]; /* where the next node of each open level goes */
    size_t depth;
    const char *name;
    const char *base64_name;
    struct buffer decoded;
    bool out_of_memory;
};

static struct node *add_node(struct tree *tree, enum node_kind kind, struct slice value)
{
    struct node *node = arena_array(tree->arena, 1, sizeof *node);
    const char *copy = value.size == 0 ? "" : arena_text(tree->arena, value.bytes, value.size);
    if (node == NULL || copy == NULL) {
        tree->out_of_memory = true;
        return NULL;
    }
    *node = (struct node){.kind = kind,
                          .name = tree->name,
                          .value = {.bytes = (const uint8_t *)copy, .size = value.size}};
    *tree->tails[tree->depth] = node;
    tree->tails[tree->depth] = &node->next;
    tree->name = "";
    return node;
}

static int on_null(void *tree)
{
    return add_node(tree, NODE_LITERAL, slice_of_text("null")) != NULL;
}

static int on_boolean(void *tree, int value)
{
    return add_node(tree, NODE_LITERAL, slice_of_text(value != 0 ? "true" : "false")) != NULL;
}

static int on_number(void *tree, const char *text, size_t size)
{
    return add_node(tree, NODE_NUMBER,
                    (struct slice){.bytes = (const uint8_t *)text, .size = size}) != NULL;
}

static int on_string(void *context, const unsigned char *text, size_t size)
{
    struct tree *tree = context;
    if (tree->base64_name == NULL || strcmp(tree->name, tree->base64_name) != 0) {
        return add_node(tree, NODE_TEXT, (struct slice){.bytes = text, .size = size}) != NULL;
    }
    buffer_clear(&tree->decoded);
    bool valid = base64_decode(&tree->decoded, (struct slice){.bytes = text, .size = size});
    tree->out_of_memory = tree->decoded.failed;
    return valid && !tree->out_of_memory &&
           add_node(tree, NODE_BYTES, buffer_slice(&tree->decoded)) != NULL;
}

static int on_key(void *context, const unsigned char *text, size_t size)
{
    struct tree *tree = context;
    tree->name = arena_text(tree->arena, text, size);
    tree->out_of_memory = tree->name == NULL;
    return !tree->out_of_memory;
}

static int open_level(struct tree *tree, enum node_kind kind)
{
    struct node *node = tree->depth < MAX_DEPTH ? add_node(tree, kind, (struct slice){0}) : NULL;
    if (node != NULL) {
        tree->tails[++tree->depth] = &node->first;
    }
    return node != NULL;
}

static int on_object(void *tree)
{
    return open_level(tree, NODE_OBJECT);
}

static int on_array(void *tree)
{
    return open_level(tree, NODE_ARRAY);
}

static int on_end(void *context)
{
    struct tree *tree = context;
    tree->depth--;
    return true;
}

tally_status node_parse(struct slice json, const char *base64_name, struct arena *arena,
                        const struct node **root)
{
    static const yajl_callbacks callbacks = {
        .yajl_null = on_null,
        .yajl_boolean = on_boolean,
        .yajl_number = on_number,
        .yajl_string = on_string,
        .yajl_start_map = on_object,
        .yajl_map_key = on_key,
        .yajl_end_map = on_end,
        .yajl_start_array = on_array,
        .yajl_end_array = on_end,
    };
    const struct node *top = NULL;
    struct tree tree = {.arena = arena, .tails = {&top}, .name = "", .base64_name = base64_name};
    struct syntax syntax = {.callbacks = &callbacks, .context = &tree};
    tally_status status = syntax_feed(&syntax, json, true);
    *root = status == TALLY_OK ? top : NULL;
    syntax_free(&syntax);
    buffer_free(&tree.decoded);
    if (tree.out_of_memory || status == TALLY_NO_MEMORY) {
        return TALLY_NO_MEMORY;
    }
    return status == TALLY_OK ? TALLY_OK : TALLY_INVALID;
}

const struct node *node_first(const struct node *parent)
{
    return parent == NULL ? NULL : parent->first;
}

const struct node *node_get(const struct node *object, const char *name)
{
    const struct node *member = node_first(object);
    while (member != NULL && strcmp(member->name, name) != 0) {
        member = member->next;
    }
    return member;
}

const char *node_text(const struct node *node)
{
    bool has_text = node != NULL && (node->kind == NODE_TEXT || node->kind == NODE_NUMBER);
    return has_text ? (const char *)node->value.bytes : "";
}
