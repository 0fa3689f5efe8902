#include "sqltools/dsql_rules/tree.h"

#include <pg_query.h>

#include "base/syntax.h"
#include "sqltools/dsql_rules/tokens.h"

struct builder {
    struct arena *arena;
    struct sql_node *open; /* the object that is being filled */
};

static struct sql_node *add_node(struct builder *builder)
{
    struct sql_node *parent = builder->open;
    struct sql_node *node = arena_array(builder->arena, 1, sizeof *node);
    if (node != NULL) {
        *node = (struct sql_node){.name = parent->key, .parent = parent};
        *(parent->last == NULL ? &parent->first : &parent->last->next) = node;
        parent->last = node;
    }
    return node;
}

static int on_text(void *context, const char *text, size_t size)
{
    struct builder *builder = context;
    struct sql_node *node = add_node(builder);
    return node != NULL && (node->value = arena_text(builder->arena, text, size)) != NULL;
}

static int on_string(void *context, const unsigned char *text, size_t size)
{
    return on_text(context, (const char *)text, size);
}

static int on_boolean(void *context, int value)
{
    return !value || on_text(context, "true", strlen("true"));
}

static int on_key(void *context, const unsigned char *text, size_t size)
{
    struct builder *builder = context;
    return (builder->open->key = arena_text(builder->arena, text, size)) != NULL;
}

static int on_open(void *context)
{
    struct builder *builder = context;
    return (builder->open = add_node(builder)) != NULL;
}

static int on_close(void *context)
{
    struct builder *builder = context;
    builder->open = builder->open->parent;
    return true;
}

static const yajl_callbacks callbacks = {.yajl_boolean = on_boolean,
                                         .yajl_number = on_text,
                                         .yajl_string = on_string,
                                         .yajl_start_map = on_open,
                                         .yajl_map_key = on_key,
                                         .yajl_end_map = on_close};

tally_status sql_tree_of_json(struct slice json, struct arena *arena, const struct sql_node **root,
                              struct call *call)
{
    struct sql_node *top = arena_array(arena, 1, sizeof *top);
    if (top == NULL) {
        return call_no_memory(call);
    }
    top->key = "root";
    struct builder builder = {.arena = arena, .open = top};
    struct syntax syntax = {.callbacks = &callbacks, .context = &builder};
    tally_status status = syntax_feed(&syntax, json, true);
    syntax_free(&syntax);
    *root = top->first;
    if (status == TALLY_INVALID) {
        return call_fail(call, status, "this is not JSON");
    }
    return status == TALLY_OK ? status : call_no_memory(call);
}

static tally_status build(const char *json, struct arena *arena, const struct sql_node **statement,
                          struct call *call)
{
    const struct sql_node *root = NULL;
    tally_status status = sql_tree_of_json(slice_of_text(json), arena, &root, call);
    if (status == TALLY_NO_MEMORY) {
        return status;
    }
    const struct sql_node *found = sql_node_find(root, "stmts.stmt", NULL);
    if (status != TALLY_OK || found == NULL || found->first == NULL ||
        found->parent->next != NULL) {
        return call_fail(call, TALLY_INVALID, "this cannot be read as one statement");
    }
    *statement = found->first;
    return TALLY_OK;
}

tally_status sql_tree_parse(const char *text, struct arena *arena,
                            const struct sql_node **statement, const char **where,
                            struct call *call)
{
    PgQueryParseResult parsed = pg_query_parse(text);
    *where = sql_place_of(text, parsed.error == NULL ? 0 : parsed.error->cursorpos);
    tally_status status = parsed.error == NULL
                              ? build(parsed.parse_tree, arena, statement, call)
                              : call_fail(call, TALLY_INVALID, "%.200s", parsed.error->message);
    pg_query_free_parse_result(parsed);
    return status;
}

bool sql_node_is(const struct sql_node *node, const char *names)
{
    return sql_word_in(slice_of_text(node->name), names);
}

const struct sql_node *sql_node_after(const struct sql_node *node, const struct sql_node *root)
{
    if (node->first != NULL) {
        return node->first;
    }
    while (node != root && node->next == NULL) {
        node = node->parent;
    }
    return node == root ? NULL : node->next;
}

const struct sql_node *sql_node_find(const struct sql_node *node, const char *path,
                                     const char *values)
{
    if (node == NULL || path[0] == '\0') {
        bool fits = values == NULL || (node != NULL && node->value != NULL &&
                                       sql_word_in(slice_of_text(node->value), values));
        return fits ? node : NULL;
    }
    size_t size = strcspn(path, ".");
    const struct sql_node *found = NULL;
    for (node = node->first; node != NULL && found == NULL; node = node->next) {
        if (strncmp(node->name, path, size) == 0 && node->name[size] == '\0') {
            found = sql_node_find(node, path + size + (path[size] == '.'), values);
        }
    }
    return found;
}

const char *sql_node_value(const struct sql_node *node, const char *path)
{
    node = sql_node_find(node, path, NULL);
    return node == NULL || node->value == NULL ? "" : node->value;
}

const struct sql_node *sql_node_option(const struct sql_node *node, const char *name)
{
    const struct sql_node *found = sql_node_find(node, "options.DefElem.defname", name);
    if (found == NULL) {
        found = sql_node_find(node, "args.DefElem.defname", name);
    }
    return found == NULL ? NULL : sql_node_find(found->parent, "arg", NULL);
}
