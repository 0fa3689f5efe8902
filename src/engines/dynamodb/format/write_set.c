#include "engines/dynamodb/format/write_set.h"

bool write_set_allows(const struct write_set *write_set, uint64_t term)
{
    for (size_t i = 0; i < write_set->count; i++) {
        if (write_set->fingerprints[i] == write_set_fingerprint(term)) {
            return true;
        }
    }
    return write_set->any;
}

static void add_within(struct write_set *write_set, uint64_t term, size_t most)
{
    if (write_set_allows(write_set, term)) {
        return;
    }
    if (write_set->count == most) {
        *write_set = (struct write_set){.any = true};
    } else {
        write_set->fingerprints[write_set->count++] = write_set_fingerprint(term);
    }
}

void write_set_add(struct write_set *write_set, uint64_t term)
{
    add_within(write_set, term, WRITE_SET_MAX_FINGERPRINTS);
}

void write_set_add_types(struct write_set *write_set, const struct batch *batch)
{
    for (size_t i = 0; i < batch->record_count; i++) {
        add_within(write_set, term_of_type(batch->records[i].type), WRITE_SET_MAX_TYPES);
    }
}

bool write_set_allows_types(const struct write_set *write_set, const tally_query_item *item)
{
    for (size_t i = 0; i < item->type_count; i++) {
        if (write_set_allows(write_set, term_of_type(item->types[i]))) {
            return true;
        }
    }
    return item->type_count == 0;
}

bool write_set_allows_tags(const struct write_set *write_set, const tally_query_item *item)
{
    for (size_t i = 0; i < item->tag_count; i++) {
        if (!write_set_allows(write_set, term_of_tag(item->tags[i]))) {
            return false;
        }
    }
    return true;
}
