/* All that yajl has lies in the arena, so it can be abandoned in the middle of a call. Its few
 * buffers grow by doubling, which bounds what the arena wastes. */
#include "base/syntax.h"

struct block {
    size_t size;
    max_align_t bytes[];
};

static void *allocate(void *context, size_t size)
{
    struct syntax *syntax = context;
    struct block *block = arena_array(&syntax->arena, 1, sizeof *block + size);
    if (block == NULL) {
        longjmp(syntax->out_of_memory, 1);
    }
    block->size = size;
    return block->bytes;
}

static void *reallocate(void *context, void *old, size_t size)
{
    void *fresh = allocate(context, size);
    return old == NULL
               ? fresh
               : memcpy(fresh, old, LESSER(size, CONTAINER_OF(old, struct block, bytes)->size));
}

static void keep(void *context, void *old)
{
}

static tally_status parse(struct syntax *syntax, struct slice text, bool last)
{
    if (syntax->yajl == NULL) {
        syntax->yajl =
            yajl_alloc(syntax->callbacks,
                       &(yajl_alloc_funcs){
                           .malloc = allocate, .realloc = reallocate, .free = keep, .ctx = syntax},
                       syntax->context);
        yajl_config(syntax->yajl, yajl_dont_validate_strings, 1);
        yajl_config(syntax->yajl, yajl_allow_multiple_values, syntax->many_values);
    }
    yajl_status result = yajl_parse(syntax->yajl, text.bytes, text.size);
    if (result == yajl_status_ok && last) {
        result = yajl_complete_parse(syntax->yajl);
    }
    if (result == yajl_status_ok && last) {
        /* yajl overlooks a string left open after a whole value, but no string holds a newline. */
        result = yajl_parse(syntax->yajl, (const unsigned char *)"\n", 1);
    }
    if (result == yajl_status_error) {
        syntax->cause = (const char *)yajl_get_error(syntax->yajl, 0, NULL, 0);
        return TALLY_INVALID;
    }
    return result == yajl_status_ok ? TALLY_OK : TALLY_CANCELLED;
}

tally_status syntax_feed(struct syntax *syntax, struct slice text, bool last)
{
    if (setjmp(syntax->out_of_memory) != 0) {
        return TALLY_NO_MEMORY;
    }
    return parse(syntax, text, last);
}

void syntax_free(struct syntax *syntax)
{
    arena_free(&syntax->arena);
    syntax->yajl = NULL;
}
