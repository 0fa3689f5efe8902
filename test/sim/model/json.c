/* JSON text to a tree of values. */
#include <stdlib.h>
#include <yajl/yajl_parse.h>

#include "sim/model/value.h"

#define MAX_DEPTH 80

struct builder {
    struct arena *arena;
    const char *name;
    struct value **ends[MAX_DEPTH]; /* where the next value goes, at each depth */
    size_t depth;
};

static int add(struct builder *builder, struct value *value)
{
    value->name = builder->name;
    builder->name = NULL;
    *builder->ends[builder->depth] = value;
    builder->ends[builder->depth] = &value->next;
    return true;
}

static int on_null(void *context)
{
    struct builder *builder = context;
    return add(builder, value_new(builder->arena, VALUE_NULL));
}

static int on_boolean(void *context, int truth)
{
    struct builder *builder = context;
    struct value *value = value_new(builder->arena, VALUE_BOOL);
    value->number = truth != 0;
    return add(builder, value);
}

static int on_number(void *context, const char *text, size_t size)
{
    struct builder *builder = context;
    struct value *value =
        value_of_bytes(builder->arena, VALUE_N, (struct slice){(const uint8_t *)text, size});
    value->number = strtoll(value_text(value), NULL, 10);
    return add(builder, value);
}

static int on_string(void *context, const unsigned char *text, size_t size)
{
    struct builder *builder = context;
    return add(builder, value_of_bytes(builder->arena, VALUE_S, (struct slice){text, size}));
}

static int on_name(void *context, const unsigned char *text, size_t size)
{
    struct builder *builder = context;
    builder->name = arena_text(builder->arena, text, size);
    return true;
}

static int descend(struct builder *builder, enum value_kind kind)
{
    struct value *value = value_new(builder->arena, kind);
    add(builder, value);
    if (++builder->depth == MAX_DEPTH) {
        return false;
    }
    builder->ends[builder->depth] = &value->first;
    return true;
}

static int on_map(void *context)
{
    return descend(context, VALUE_M);
}

static int on_list(void *context)
{
    return descend(context, VALUE_L);
}

static int on_end(void *context)
{
    struct builder *builder = context;
    builder->depth--;
    return true;
}

struct value *json_to_value(struct arena *arena, struct slice text)
{
    static const yajl_callbacks callbacks = {on_null,   on_boolean, NULL,   NULL,
                                             on_number, on_string,  on_map, on_name,
                                             on_end,    on_list,    on_end};
    struct value *root = NULL;
    struct builder builder = {.arena = arena, .ends = {&root}};
    yajl_handle parser = yajl_alloc(&callbacks, NULL, &builder);
    bool valid = yajl_parse(parser, text.bytes, text.size) == yajl_status_ok &&
                 yajl_complete_parse(parser) == yajl_status_ok;
    yajl_free(parser);
    return valid ? root : NULL;
}
