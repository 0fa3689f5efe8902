#include "aws/credentials/document.h"

#include "base/syntax.h"
#include "json/writer.h"

#define MAX_DEPTH 32

enum kind { OBJECT, ARRAY, STRING, NUMBER, LITERAL };

struct document_node {
    enum kind kind;
    const char *name; /* within an object, or else NULL */
    const char *text; /* of all but objects and arrays */
    struct document_node *first;
    struct document_node *next;
};

struct builder {
    struct arena *arena;
    struct document_node **tails[MAX_DEPTH + 1]; /* where the next node of each open level goes */
    size_t depth;
    const char *name;
    bool out_of_memory;
};

/* NULL for a text with a NUL in it, too. */
static const char *keep(struct builder *builder, const void *bytes, size_t size)
{
    const char *text = arena_text(builder->arena, bytes, size);
    builder->out_of_memory |= text == NULL;
    return text != NULL && strlen(text) == size ? text : NULL;
}

static struct document_node *add(struct builder *builder, enum kind kind, const char *text)
{
    struct document_node *node = arena_array(builder->arena, 1, sizeof *node);
    builder->out_of_memory |= node == NULL;
    if (node == NULL || text == NULL) {
        return NULL;
    }
    *node = (struct document_node){.kind = kind, .name = builder->name, .text = text};
    *builder->tails[builder->depth] = node;
    builder->tails[builder->depth] = &node->next;
    builder->name = NULL;
    return node;
}

static int on_null(void *builder)
{
    return add(builder, LITERAL, "null") != NULL;
}

static int on_boolean(void *builder, int value)
{
    return add(builder, LITERAL, value != 0 ? "true" : "false") != NULL;
}

static int on_number(void *builder, const char *digits, size_t size)
{
    return add(builder, NUMBER, keep(builder, digits, size)) != NULL;
}

static int on_string(void *builder, const unsigned char *bytes, size_t size)
{
    return add(builder, STRING, keep(builder, bytes, size)) != NULL;
}

static int on_key(void *context, const unsigned char *bytes, size_t size)
{
    struct builder *builder = context;
    builder->name = keep(builder, bytes, size);
    return builder->name != NULL;
}

static int open_level(struct builder *builder, enum kind kind)
{
    struct document_node *node = builder->depth < MAX_DEPTH ? add(builder, kind, "") : NULL;
    if (node != NULL) {
        builder->tails[++builder->depth] = &node->first;
    }
    return node != NULL;
}

static int on_object(void *builder)
{
    return open_level(builder, OBJECT);
}

static int on_array(void *builder)
{
    return open_level(builder, ARRAY);
}

static int on_end(void *builder)
{
    ((struct builder *)builder)->depth--;
    return true;
}

tally_status document_parse(const char *json, struct arena *arena, struct document *document)
{
    static const yajl_callbacks callbacks = {.yajl_null = on_null,
                                             .yajl_boolean = on_boolean,
                                             .yajl_number = on_number,
                                             .yajl_string = on_string,
                                             .yajl_start_map = on_object,
                                             .yajl_map_key = on_key,
                                             .yajl_end_map = on_end,
                                             .yajl_start_array = on_array,
                                             .yajl_end_array = on_end};
    struct document_node *root = NULL;
    struct builder builder = {.arena = arena, .tails = {&root}};
    struct syntax syntax = {.callbacks = &callbacks, .context = &builder};
    tally_status status = syntax_feed(&syntax, slice_of_text(json), true);
    syntax_free(&syntax);
    document->root = status == TALLY_OK ? root : NULL;
    if (builder.out_of_memory || status == TALLY_NO_MEMORY) {
        return TALLY_NO_MEMORY;
    }
    return status == TALLY_OK ? status : TALLY_INVALID;
}

static struct document_node *find(const struct document *document, const char *path)
{
    struct document_node *node = document->root;
    while (node != NULL && *path != '\0') {
        size_t size = strcspn(path, "/");
        node = node->kind == OBJECT ? node->first : NULL;
        while (node != NULL && (strncmp(node->name, path, size) != 0 || node->name[size] != '\0')) {
            node = node->next;
        }
        path += size + (path[size] == '/');
    }
    return node != NULL && (node->kind == STRING || node->kind == NUMBER) ? node : NULL;
}

const char *document_get(const struct document *document, const char *path)
{
    const struct document_node *node = find(document, path);
    return node == NULL || node->text[0] == '\0' ? NULL : node->text;
}

void document_replace(struct document *document, const char *path, const char *text)
{
    struct document_node *node = find(document, path);
    assert(node != NULL);
    if (text != NULL) {
        node->kind = STRING;
        node->text = text;
    }
}

static void write_node(const struct document_node *node, struct buffer *out)
{
    if (node->name != NULL) {
        json_put_string(out, node->name);
        buffer_put_byte(out, ':');
    }
    if (node->kind == OBJECT || node->kind == ARRAY) {
        buffer_put_text(out, node->kind == OBJECT ? "{" : "[");
        for (const struct document_node *member = node->first; member != NULL;
             member = member->next) {
            write_node(member, out);
            buffer_put_text(out, member->next != NULL ? "," : "");
        }
        buffer_put_text(out, node->kind == OBJECT ? "}" : "]");
    } else if (node->kind == STRING) {
        json_put_string(out, node->text);
    } else {
        buffer_put_text(out, node->text);
    }
}

void document_write(const struct document *document, struct buffer *out)
{
    write_node(document->root, out);
}
