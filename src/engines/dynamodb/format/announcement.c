#include "engines/dynamodb/format/announcement.h"

#include "base/hash.h"
#include "engines/dynamodb/format/write_set.h"

/* Under 27 KB, however the tags fall into shards. */
#define MOST_PAIRS 2048

/* An item's number is that of its batch times 2^32, plus its place in the batch. */
#define PLACE_BITS 32

static void encode(struct buffer *out, const struct address *pairs, size_t count)
{
    for (size_t from = 0, to = 0; from < count; from = to) {
        while (to < count && pairs[to].major == pairs[from].major) {
            to++;
        }
        buffer_put_varint(out, pairs[from].major);
        buffer_put_varint(out, to - from);
        for (size_t i = from; i < to; i++) {
            uint16_t type = write_set_fingerprint(pairs[i].minor);
            buffer_put_byte(out, (uint8_t)type);
            buffer_put_byte(out, (uint8_t)(type >> 8));
        }
    }
}

tally_status announcement_lay_out(struct layout *layout, uint64_t batch_number,
                                  const address_vector *pairs, struct call *call)
{
    const struct address *list = pairs->items;
    struct buffer data = {0};
    bool fine = true;
    for (size_t from = 0, to = 0; from < pairs->count && fine; from = to) {
        struct address address = announcement_partition(layout->txn, list[from].major);
        address.minor = batch_number << PLACE_BITS | layout->items.count;
        while (to < LESSER(pairs->count, from + MOST_PAIRS) &&
               announcement_partition(layout->txn, list[to].major).generation ==
                   address.generation) {
            to++;
        }
        buffer_clear(&data);
        encode(&data, list + from, to - from);
        checksum_put(&data, layout->txn);
        fine = layout_add(layout, address, &data);
    }
    buffer_free(&data);
    return fine ? TALLY_OK : call_no_memory(call);
}

tally_status announcement_decode(const struct item *item, announcement_take_fn *take, void *context,
                                 struct call *call)
{
    struct slice data = item->data;
    bool sound = checksum_take(&data, item->address.major);
    struct decoder input = decoder_of(data);
    while (sound && input.left > 0) {
        uint64_t tag = decode_varint(&input);
        uint64_t types = decode_varint(&input);
        sound = !input.failed && types <= input.left / 2;
        for (; sound && types > 0; types--) {
            uint8_t low = decode_byte(&input);
            take(context, tag, (uint16_t)(low | decode_byte(&input) << 8));
        }
    }
    return sound ? TALLY_OK
                 : call_fail(call, TALLY_DAMAGED,
                             "an announcement of transaction %" PRIu64 " is malformed",
                             item->address.major);
}
