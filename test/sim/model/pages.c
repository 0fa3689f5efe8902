/* Query and Scan. A page may end anywhere, even before its first item, and still have a sequel. */
#include "sim/model/expression.h"

#define MAX_PAGE_BYTES MIB

#define PAGE_FIELDS "TableName ConsistentRead Limit ExclusiveStartKey "

/* The slots from `low` up to, but without, `high`. */
struct span {
    size_t low;
    size_t high;
    bool backwards;
};

/* The index of the first slot above `key`. */
static size_t seek_above(const struct table *table, struct key key)
{
    return table_seek(table, key) + (table_find(table, key) != NULL);
}

/* The index of the first slot that lies at least at `place`, as key_range_locate gives it. */
static size_t seek_place(const struct table *table, const struct key_range *range, int place)
{
    size_t low = 0;
    for (size_t high = table_slot_count(table); low < high;) {
        size_t middle = low + (high - low) / 2;
        struct key key = table_slot_at(table, middle)->key;
        int order = value_compare(key.partition, range->partition);
        bool before = order != 0 ? order < 0 : key_range_locate(range, key.sort) < place;
        *(before ? &low : &high) = middle + before;
    }
    return low;
}

/* The key to start after; its partition is NULL if there is none. */
static struct key start_key(struct request *request)
{
    const struct value *wire = optional_field(request, request->body, "ExclusiveStartKey", VALUE_M);
    return wire == NULL ? (struct key){0} : key_from_wire(request, wire);
}

static size_t limit_of(struct request *request)
{
    const struct value *limit = optional_field(request, request->body, "Limit", VALUE_N);
    if (limit != NULL && (limit->number < 1 || limit->number > INT32_MAX)) {
        refuse_invalid(request, "Limit is out of range");
    }
    return limit == NULL ? SIZE_MAX : (size_t)limit->number;
}

struct page {
    size_t count;
    size_t bytes;
    struct key last; /* where the next page starts */
};

/* A page that reaches its limit has a sequel, even if that proves empty. */
static bool is_cut(struct request *request, const struct page *page, size_t limit)
{
    return page->count == limit || page->bytes >= MAX_PAGE_BYTES ||
           (page->last.partition != NULL && world_strikes(request->world, FAULT_SHORT_PAGE));
}

/* Returns the page's read units. */
static double reply_page(struct request *request, struct span span, struct key start)
{
    require_consistent_read(request, request->body);
    size_t limit = limit_of(request);
    struct page page = {.last = start};
    bool cut = is_cut(request, &page, limit);
    buffer_put_text(request->out, "\"Items\":[");
    for (; !cut && span.low < span.high; cut = is_cut(request, &page, limit)) {
        const struct slot *slot =
            table_slot_at(request->table, span.backwards ? --span.high : span.low++);
        page.last = slot->key;
        if (slot->item != NULL) {
            buffer_put(request->out, ",", page.count++ > 0);
            item_to_wire(request->out, slot->item);
            page.bytes += item_size(slot->item);
        }
    }
    buffer_printf(request->out, "],\"Count\":%zu,\"ScannedCount\":%zu", page.count, page.count);
    reply_item(request, "LastEvaluatedKey", cut ? key_to_item(request, page.last) : NULL);
    return capacity_units(USAGE_READ, page.bytes);
}

static struct span span_of(struct request *request, const struct key_range *range, struct key start)
{
    const struct table *table = request->table;
    const struct value *forwards =
        optional_field(request, request->body, "ScanIndexForward", VALUE_BOOL);
    struct span span = {seek_place(table, range, 0), seek_place(table, range, 1),
                        forwards != NULL && !forwards->number};
    if (start.partition == NULL) {
        return span;
    }
    if (!value_equal(start.partition, range->partition) ||
        key_range_locate(range, start.sort) != 0) {
        refuse_invalid(request, "ExclusiveStartKey is outside the key condition");
    }
    if (span.backwards) {
        span.high = table_seek(table, start);
    } else {
        span.low = seek_above(table, start);
    }
    return span;
}

void query(struct request *request)
{
    allow_fields(request, request->body,
                 PAGE_FIELDS "KeyConditionExpression ScanIndexForward ExpressionAttributeNames "
                             "ExpressionAttributeValues ");
    require_table_field(request, request->body);
    struct expressions expressions = expressions_open(request, request->body);
    struct key_range range = key_range_of(&expressions);
    expressions_close(&expressions);
    struct key partition = {range.partition};
    if (!capacity_admits(request, partition, USAGE_READ)) {
        refuse_throttled(request);
    }
    struct key start = start_key(request);
    capacity_charge(request, partition, USAGE_READ,
                    reply_page(request, span_of(request, &range, start), start));
}

void scan(struct request *request)
{
    allow_fields(request, request->body, PAGE_FIELDS);
    require_table_field(request, request->body);
    struct key start = start_key(request);
    struct span span = {start.partition == NULL ? 0 : seek_above(request->table, start),
                        table_slot_count(request->table)};
    request->read_units += reply_page(request, span, start);
}
