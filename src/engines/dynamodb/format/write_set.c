#include "engines/dynamodb/format/write_set.h"

bool scope_allows(const struct scope *scope, uint64_t term)
{
    for (size_t i = 0; i < scope->count; i++) {
        if (scope->marks[i] == scope_mark(term)) {
            return true;
        }
    }
    return scope->any;
}

static void add_within(struct scope *scope, uint64_t term, size_t most)
{
    if (scope_allows(scope, term)) {
        return;
    }
    if (scope->count == most) {
        *scope = (struct scope){.any = true};
    } else {
        scope->marks[scope->count++] = scope_mark(term);
    }
}

void scope_add(struct scope *scope, uint64_t term)
{
    add_within(scope, term, SCOPE_MAX_MARKS);
}

void scope_add_types(struct scope *scope, const struct batch *batch)
{
    for (size_t i = 0; i < batch->record_count; i++) {
        add_within(scope, term_of_type(batch->records[i].type), SCOPE_MAX_TYPES);
    }
}

bool scope_allows_types(const struct scope *scope, const tally_query_item *item)
{
    for (size_t i = 0; i < item->type_count; i++) {
        if (scope_allows(scope, term_of_type(item->types[i]))) {
            return true;
        }
    }
    return item->type_count == 0;
}

bool scope_allows_tags(const struct scope *scope, const tally_query_item *item)
{
    for (size_t i = 0; i < item->tag_count; i++) {
        if (!scope_allows(scope, term_of_tag(item->tags[i]))) {
            return false;
        }
    }
    return true;
}
