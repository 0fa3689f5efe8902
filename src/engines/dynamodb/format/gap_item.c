#include "engines/dynamodb/format/gap_item.h"

#include "base/hash.h"

bool gap_item_add(struct layout *layout, struct gap gap)
{
    assert(layout->txn == 0);
    if (gap.last + 1 - gap.first < BUCKET_POSITIONS) {
        return true;
    }
    struct buffer data = {0};
    buffer_put_u64(&data, gap.first);
    if (layout->format > 1) {
        checksum_put(&data, gap.last);
    }
    bool added = layout_add(layout, address_of_gap(layout->generation, gap.last), &data);
    buffer_free(&data);
    return added;
}

tally_status gap_item_parse(const struct node *node, struct gap *gap, struct call *call)
{
    struct item item;
    tally_status status = bulk_parse_item(node, &item, call);
    if (status != TALLY_OK) {
        return status;
    }
    struct slice data = item.data;
    bool sound = data.size == sizeof(uint64_t) ||
                 (checksum_take(&data, item.address.minor) && data.size == sizeof(uint64_t));
    *gap = (struct gap){.first = sound ? load_u64(data.bytes) : 0, .last = item.address.minor};
    if (gap->first == 0 || gap->first > gap->last) {
        return call_fail(call, TALLY_DAMAGED, "the gap up to position %" PRIu64 " is malformed",
                         gap->last);
    }
    return TALLY_OK;
}
