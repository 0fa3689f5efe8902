#include "engines/dynamodb/read/gaps.h"

#include "engines/dynamodb/client/pager.h"

/* They take one read unit. */
#define GAPS_PER_PAGE 64

/* Takes the first page that has any. */
static tally_status take_page(struct gaps *gaps, struct client *client, struct pager *pager,
                              struct call *call)
{
    const struct node *node = NULL;
    tally_status status = pager_find_item(client, pager, &node, call);
    for (; node != NULL && status == TALLY_OK; node = node->next) {
        struct gap gap;
        status = gap_item_parse(node, &gap, call);
        if (status == TALLY_OK) {
            vector_push(&gaps->ahead, gap);
        }
    }
    pager_free(pager);
    return gaps->ahead.failed ? call_no_memory(call) : status;
}

tally_status gaps_fetch(struct gaps *gaps, const struct scan_range *range, uint64_t passed,
                        struct call *call)
{
    if (gaps->complete || gaps->at < gaps->ahead.count) {
        return TALLY_OK;
    }
    gaps_free(gaps);
    *gaps = (struct gaps){0};
    uint64_t position = scan_range_position(range, passed + 1);

    /* Going backwards, only the first that ends at or above the position can hold it. */
    struct pager pager = pager_of_range(address_of_gap(range->generation, position),
                                        TALLY_MAX_POSITION, false, GAPS_PER_PAGE);
    pager.one_item = range->backwards;
    tally_status status = take_page(gaps, &range->db->client, &pager, call);
    if (status == TALLY_OK && range->backwards) {
        pager = pager_of_range(address_of_gap(range->generation, range->after + 1), position - 1,
                               true, GAPS_PER_PAGE);
        status = take_page(gaps, &range->db->client, &pager, call);
    }
    gaps->complete = status == TALLY_OK && pager.at_end;
    gaps->at = status == TALLY_OK ? 0 : gaps->ahead.count;
    return status;
}

uint64_t gaps_skip(struct gaps *gaps, const struct scan_range *range, uint64_t passed)
{
    for (; gaps->at < gaps->ahead.count && passed < scan_range_length(range); gaps->at++) {
        const struct gap *gap = &gaps->ahead.items[gaps->at];
        uint64_t position = scan_range_position(range, passed + 1);
        if (range->backwards ? position > gap->last : position < gap->first) {
            break;
        }
        if (gap->first <= position && position <= gap->last) {
            uint64_t end = range->backwards ? gap->first : gap->last;
            passed = scan_range_holds(range, end) ? scan_range_rank(range, end)
                                                  : scan_range_length(range);
        }
    }
    return passed;
}
