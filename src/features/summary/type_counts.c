#include "features/summary/type_counts.h"

#include "base/hash.h"

#define FIRST_SLOTS 64

/* The slot that has the type, or the empty one where it belongs. */
static size_t *slot_of(const struct type_counts *types, const char *type)
{
    for (uint64_t at = hash64(slice_of_text(type), 0);; at++) {
        size_t *slot = &types->slots[at & (types->slot_count - 1)];
        if (*slot == 0 || strcmp(types->all.items[*slot - 1].type, type) == 0) {
            return slot;
        }
    }
}

static bool grow(struct type_counts *types)
{
    size_t count = GREATER(2 * types->slot_count, FIRST_SLOTS);
    size_t *slots = calloc(count, sizeof *slots);
    if (slots == NULL) {
        return false;
    }
    free(types->slots);
    types->slots = slots;
    types->slot_count = count;
    for (size_t i = 0; i < types->all.count; i++) {
        *slot_of(types, types->all.items[i].type) = i + 1;
    }
    return true;
}

bool type_counts_add(struct type_counts *types, const char *type, uint64_t events)
{
    if (2 * types->all.count >= types->slot_count && !grow(types)) {
        return false;
    }
    size_t *slot = slot_of(types, type);
    if (*slot == 0) {
        const char *name = arena_text(&types->names, type, strlen(type));
        if (name == NULL || !vector_reserve(&types->all, 1)) {
            return false;
        }
        vector_push(&types->all, (tally_type_count){name, 0});
        *slot = types->all.count;
    }
    types->all.items[*slot - 1].events += events;
    return true;
}

void type_counts_encode(const struct type_counts *types, struct buffer *out)
{
    buffer_put_varint(out, types->all.count);
    for (size_t i = 0; i < types->all.count; i++) {
        buffer_put_string(out, types->all.items[i].type);
        buffer_put_varint(out, types->all.items[i].events);
    }
}

bool type_counts_decode(struct type_counts *types, struct decoder *input)
{
    bool sound = true;
    for (uint64_t left = decode_varint(input); left > 0 && sound; left--) {
        const char *type = decode_string(input);
        sound = type_counts_add(types, type, decode_varint(input)) && !input->failed;
    }
    return sound;
}

void type_counts_free(struct type_counts *types)
{
    vector_free(&types->all);
    arena_free(&types->names);
    free(types->slots);
    *types = (struct type_counts){0};
}
