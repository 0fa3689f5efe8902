#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "core/store.h"

static uint64_t random_state;

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    fuzz_one((struct slice){bytes, size});
    return 0;
}

bool fuzz_succeeded(tally_status status, unsigned allowed, const char *message)
{
    if (status == TALLY_OK) {
        return true;
    }
    if ((allowed & ALLOW(status)) == 0) {
        fprintf(stderr, "unexpected %s: %s\n", tally_status_name(status), message);
        abort();
    }
    assert(message[0] != '\0');
    assert(text_printable_prefix(slice_of_text(message)) == strlen(message));
    return false;
}

/* An edit is two bytes of place, one of lengths, and what to put there. */
void fuzz_edit(struct buffer *bytes, struct decoder *script)
{
    size_t place = decode_byte(script);
    place = (place | (size_t)decode_byte(script) << 8) % (bytes->size + 1);
    uint8_t lengths = decode_byte(script);
    struct slice added = decode_bytes(script, LESSER(lengths & 0x0fU, script->left));
    size_t removed = lengths < 0x80 ? added.size : (lengths >> 4 & 7U);
    removed = lengths >= 0xf0 ? SIZE_MAX : removed;

    struct decoder old = decoder_of(buffer_slice(bytes));
    struct buffer edited = {0};
    buffer_put(&edited, decode_bytes(&old, place).bytes, place);
    buffer_put(&edited, added.bytes, added.size);
    decode_bytes(&old, removed);
    buffer_put(&edited, old.at, old.left);
    buffer_free(bytes);
    *bytes = edited;
}

static int64_t still_wall_us(const struct host *host)
{
    return 1767225600 * SECOND_US;
}

static uint64_t repeating_random(const struct host *host)
{
    return random_state += UINT64_C(0x9e3779b97f4a7c15);
}

const struct host *fuzz_host(void)
{
    static struct host host;
    host = host_system;
    host.wall_us = still_wall_us;
    host.random = repeating_random;
    return &host;
}

tally_store *fuzz_store(void)
{
    tally_store *store = NULL;
    tally_call call = TALLY_CALL();
    fuzz_succeeded(store_open_on(fuzz_host(), "memory:", NULL, &store, &call), 0, call.message);
    return store;
}

bool fuzz_same(struct slice a, struct slice b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.bytes, b.bytes, a.size) == 0);
}

static bool has(const char *const *names, size_t count, const char *name)
{
    while (count > 0 && strcmp(names[count - 1], name) != 0) {
        count--;
    }
    return count > 0;
}

bool fuzz_matches(const tally_query *query, const tally_event *event)
{
    bool any = query == NULL || query->item_count == 0;
    for (size_t i = 0; !any && i < query->item_count; i++) {
        const tally_query_item *item = &query->items[i];
        any = item->type_count == 0 || has(item->types, item->type_count, event->type);
        for (size_t j = 0; j < item->tag_count; j++) {
            any &= has(event->tags, event->tag_count, item->tags[j]);
        }
    }
    return any;
}

static void reverse(uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count / 2; i++) {
        uint64_t number = numbers[i];
        numbers[i] = numbers[count - 1 - i];
        numbers[count - 1 - i] = number;
    }
}

tally_status fuzz_read(tally_store *store, const tally_query *query, const tally_query *filter,
                       bool backwards, struct buffer *found, tally_call *call)
{
    tally_cursor *cursor = NULL;
    const tally_event *event = NULL;
    tally_status status =
        tally_read(store, query, &TALLY_READ_OPTIONS(.backwards = backwards), &cursor, call);
    while (status == TALLY_OK && (status = tally_cursor_next(cursor, &event, call)) == TALLY_OK &&
           event != NULL) {
        if (fuzz_matches(filter, event)) {
            buffer_put_u64(found, event->position);
        }
    }
    tally_cursor_close(cursor);
    if (backwards) {
        reverse((uint64_t *)(void *)found->bytes, found->size / sizeof(uint64_t));
    }
    return status;
}

tally_status fuzz_gather(void *buffer, const void *bytes, size_t size)
{
    buffer_put(buffer, bytes, size);
    return TALLY_OK;
}
