#include "engines/embedded/vfs/wipe.h"

/* The kinds of page that hold rows, by their first byte. */
enum { INDEX_INTERIOR = 2, INDEX_LEAF = 10, TABLE_LEAF = 13 };

#define PAGE_BYTES 4096
#define CELL_COUNT_AT 3
#define CONTENT_START_AT 5
#define LEAF_HEADER_BYTES 8
#define INTERIOR_HEADER_BYTES 12

static size_t load_big_u16(const uint8_t *bytes)
{
    return (size_t)bytes[0] << 8 | bytes[1];
}

/* An overflow page and a page of the free list start with a page's number, high byte first. So in
 * a store with fewer pages than that byte would imply, the page is neither. A pointer map, which
 * auto_vacuum would add, can start with 2, but then reads as having no cells. */
static bool is_of_b_tree(const struct vfs_file *file, const uint8_t *page)
{
    struct wal_state state;
    return shm_read_state(file, &state) && state.pages < (uint32_t)page[0] << 24 &&
           (page[0] != INDEX_INTERIOR || load_big_u16(page + CELL_COUNT_AT) > 0);
}

void wipe_page(const struct vfs_file *file, uint8_t *page, size_t size)
{
    uint8_t kind = page[0];
    if (size != PAGE_BYTES ||
        (kind != INDEX_INTERIOR && kind != INDEX_LEAF && kind != TABLE_LEAF)) {
        return;
    }
    size_t start = (kind == INDEX_INTERIOR ? INTERIOR_HEADER_BYTES : LEAF_HEADER_BYTES) +
                   2 * load_big_u16(page + CELL_COUNT_AT);
    size_t end = load_big_u16(page + CONTENT_START_AT);
    if (start < end && end <= size && is_of_b_tree(file, page)) {
        memset(page + start, 0, end - start);
    }
}
