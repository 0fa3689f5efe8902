#include "engines/embedded/index/filter.h"

#define BITS_PER_TERM 6

/* The term's high bits have chosen the page, so its low ones choose the line, and a product of all
 * of them the bits. */
size_t filter_line_of(uint64_t term)
{
    return (size_t)((term & 0xffff) * FILTER_LINES >> 16) * FILTER_LINE_BYTES;
}

static unsigned bit_of(uint64_t term, unsigned which)
{
    return (unsigned)(term * UINT64_C(0x9e3779b97f4a7c15) >> (55 - 9 * which)) & 511;
}

void filter_add(uint8_t page[FILTER_PAGE_BYTES], uint64_t term)
{
    uint8_t *line = page + filter_line_of(term);
    for (unsigned i = 0; i < BITS_PER_TERM; i++) {
        unsigned bit = bit_of(term, i);
        line[bit / 8] |= (uint8_t)(1U << bit % 8);
    }
}

bool filter_line_admits(const uint8_t line[FILTER_LINE_BYTES], uint64_t term)
{
    for (unsigned i = 0; i < BITS_PER_TERM; i++) {
        unsigned bit = bit_of(term, i);
        if ((line[bit / 8] & 1U << bit % 8) == 0) {
            return false;
        }
    }
    return true;
}
