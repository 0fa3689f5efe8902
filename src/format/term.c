#include "format/term.h"

#include "base/hash.h"

enum { TYPE_SEED = 1, TAG_SEED = 2 };

uint64_t term_of_type(const char *type)
{
    return hash64(slice_of_text(type), TYPE_SEED);
}

uint64_t term_of_tag(const char *tag)
{
    return hash64(slice_of_text(tag), TAG_SEED);
}

size_t terms_of_record(const struct record *record, uint64_t terms[RECORD_MAX_TERMS])
{
    terms[0] = term_of_type(record->type);
    const char *tag = record->tags;
    for (size_t i = 1; i <= record->tag_count; i++) {
        struct slice name = slice_of_text(tag);
        terms[i] = hash64(name, TAG_SEED);
        tag += name.size + 1;
    }
    return record->tag_count + 1;
}
