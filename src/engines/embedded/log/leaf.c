/* The layout of pages and rows is SQLite's documented file format. */
#include "engines/embedded/log/leaf.h"

#include "engines/embedded/vfs/frames.h"

#define INTERIOR_PAGE 5
#define LEAF_PAGE 13
#define CELL_COUNT_AT 3
#define LAST_CHILD_AT 8
#define INTERIOR_HEADER_BYTES 12
#define LEAF_HEADER_BYTES 8
#define MOST_LOCAL_BYTES (PAGE_BYTES - 35)
#define FIRST_BLOB_TYPE 12
#define MOST_DEPTH 8

/* One miss in so many has the way read anew. So a handle that reads little pays nothing for it,
 * and nor do rows that are still in the -wal. A prime, which no pattern of reads keeps step with.
 */
#define MISSES_PER_RENEWAL 31

/* The system's cache gives a page in less time, and a disk does not. */
#define SLOW_READ_US 20

static const char *const table_names[] = {[LEAF_LOG] = "log",
                                          [LEAF_FILTERS] = "run_filters",
                                          [LEAF_BUCKETS] = "run_buckets",
                                          [LEAF_SEGMENTS] = "run_segments"};

/* What the cache has for a table, in the place of a page 0. */
struct tree {
    uint32_t root;
    uint32_t depth; /* levels above the leaves */
    uint64_t store_bytes;
};

/* A way down the tree. */
struct descent {
    uint64_t key;
    uint32_t page; /* 0 if it is lost */
    uint64_t after; /* the keys under that page, as far as those above tell; else 0 */
    uint64_t through;
};

/* ---- Pages ---- */

static uint64_t take_number(struct decoder *input)
{
    uint64_t number = 0;
    for (unsigned i = 0; i < 8; i++) {
        uint8_t byte = decode_byte(input);
        number = number << 7 | (byte & 0x7f);
        if (byte < 0x80) {
            return number;
        }
    }
    return number << 8 | decode_byte(input);
}

static size_t load_big_u16(const uint8_t *bytes)
{
    return (size_t)bytes[0] << 8 | bytes[1];
}

static size_t count_cells(const uint8_t *page)
{
    return LESSER(load_big_u16(page + CELL_COUNT_AT), (PAGE_BYTES - INTERIOR_HEADER_BYTES) / 2);
}

static struct decoder cell_at(const uint8_t *page, size_t cell)
{
    size_t header = page[0] == INTERIOR_PAGE ? INTERIOR_HEADER_BYTES : LEAF_HEADER_BYTES;
    size_t start = LESSER(load_big_u16(page + header + 2 * cell), PAGE_BYTES);
    return decoder_of((struct slice){page + start, PAGE_BYTES - start});
}

static uint64_t key_at(const uint8_t *page, size_t cell)
{
    struct decoder input = cell_at(page, cell);
    if (page[0] == INTERIOR_PAGE) {
        decode_bytes(&input, sizeof(uint32_t));
    } else {
        take_number(&input);
    }
    return take_number(&input);
}

/* Strides away from the guess, and then halves. Each cell that it looks at is a wait for memory. */
static size_t first_cell_from(const uint8_t *page, uint64_t key, size_t guess)
{
    size_t low = 0;
    for (size_t high = count_cells(page), stride = 1; low < high; stride *= 4) {
        guess = guess >= low && guess < high ? guess : (low + high) / 2;
        if (key_at(page, guess) < key) {
            low = guess + 1;
            guess += stride;
        } else {
            high = guess;
            guess -= stride;
        }
    }
    return low;
}

bool leaf_row(const struct leaf *leaf, size_t row, uint64_t *key, struct slice *blob)
{
    struct decoder cell = cell_at(leaf->page, row);
    uint64_t size = take_number(&cell);
    *key = take_number(&cell);
    struct slice columns = decode_bytes(&cell, size);
    struct decoder types = decoder_of(columns);
    uint64_t header_size = take_number(&types);
    uint64_t type = 0;
    while (!types.failed && columns.size - types.left < header_size) {
        type = take_number(&types);
    }
    uint64_t blob_size = (type - FIRST_BLOB_TYPE) / 2;
    if (types.failed || size > MOST_LOCAL_BYTES || type < FIRST_BLOB_TYPE ||
        blob_size > types.left) {
        return false;
    }
    *blob = (struct slice){columns.bytes + columns.size - blob_size, (size_t)blob_size};
    return true;
}

/* ---- The way to a leaf ---- */

static uint64_t cache_key_of(enum leaf_table table, uint32_t page)
{
    return CACHE_TREE_BIT | (uint64_t)table << 32 | page;
}

/* Keys are mostly spread evenly. */
static void descend(void *context, struct slice interior)
{
    struct descent *descent = context;
    size_t count = count_cells(interior.bytes);
    uint64_t guess = descent->through <= descent->after
                         ? count / 2
                         : (descent->key - descent->after) * (count + 1) / (descent->through - descent->after);
    size_t cell = first_cell_from(interior.bytes, descent->key, (size_t)guess);
    descent->after = cell == 0 ? descent->after : key_at(interior.bytes, cell - 1);
    if (cell == count) {
        descent->page = load_big_u32(interior.bytes + LAST_CHILD_AT);
        return;
    }
    struct decoder input = cell_at(interior.bytes, cell);
    descent->page = input.left < sizeof(uint32_t) ? 0 : load_big_u32(input.at);
    descent->through = key_at(interior.bytes, cell);
}

/* False if the page is not an interior one. */
static bool read_and_descend(struct database *db, struct cache_view cache, enum leaf_table table,
                             struct descent *descent)
{
    uint8_t page[PAGE_BYTES];
    if (!pages_read_recent(db->file, descent->page, page)) {
        descent->page = 0;
        return false;
    }
    if (page[0] != INTERIOR_PAGE) {
        return false;
    }
    cache_put(cache, cache_key_of(table, descent->page), (struct slice){page, sizeof page});
    descend(descent, (struct slice){page, sizeof page});
    return true;
}

static bool locate(struct database *db, struct cache_view cache, enum leaf_table table,
                   struct tree *tree, struct descent *descent)
{
    if (cache_get(cache, cache_key_of(table, 0), 0, (uint8_t *)tree, sizeof *tree) == 0) {
        return false;
    }
    descent->page = tree->root;
    for (uint32_t level = 0; level < tree->depth && descent->page != 0; level++) {
        if (!cache_use(cache, cache_key_of(table, descent->page), descend, descent) &&
            !read_and_descend(db, cache, table, descent)) {
            return false;
        }
    }
    return descent->page != 0;
}

static bool is_usable(struct database *db, struct cache_view cache)
{
    return cache.cache != NULL && db->file != NULL &&
           sqlite3_txn_state(db->handle, NULL) == SQLITE_TXN_READ;
}

static bool load(struct leaf *leaf, struct database *db, uint32_t number)
{
    if (leaf->number != number) {
        int64_t start_us = call_now_us(db->call);
        leaf->number = pages_read_exact(db->file, number, leaf->page) ? number : 0;
        leaf->was_slow = call_now_us(db->call) - start_us >= SLOW_READ_US;
    }
    return leaf->number == number && leaf->page[0] == LEAF_PAGE;
}

bool leaf_find(struct leaf *leaf, struct database *db, struct cache_view cache,
               enum leaf_table table, uint64_t key)
{
    struct tree tree;
    struct descent descent = {.key = key};
    if (!is_usable(db, cache) || !locate(db, cache, table, &tree, &descent) ||
        !load(leaf, db, descent.page)) {
        return false;
    }
    leaf->row_count = count_cells(leaf->page);
    leaf->found = first_cell_from(leaf->page, key, leaf->row_count / 2);
    leaf->store_bytes = tree.store_bytes;
    return leaf->found < leaf->row_count;
}

tally_status leaf_note_miss(struct database *db, struct cache_view cache, enum leaf_table table,
                            uint64_t key)
{
    struct tree tree = {0};
    if (!is_usable(db, cache) || ++db->leaf_misses % MISSES_PER_RENEWAL != 0 ||
        !pages_measure(db->file, &tree.store_bytes)) {
        return TALLY_OK;
    }
    sqlite3_stmt *row;
    tally_status status = database_query(db, "SELECT rootpage FROM sqlite_schema WHERE name = ?",
                                         VALUES(TEXT(table_names[table])), &row);
    if (row == NULL) {
        return status;
    }
    tree.root = (uint32_t)database_number(row, 0);
    sqlite3_reset(row);
    struct descent descent = {.key = key, .page = tree.root};
    while (tree.depth < MOST_DEPTH && read_and_descend(db, cache, table, &descent)) {
        tree.depth++;
    }
    if (descent.page != 0) {
        cache_put(cache, cache_key_of(table, 0), (struct slice){(uint8_t *)&tree, sizeof tree});
    }
    return TALLY_OK;
}

void leaf_announce(struct database *db, struct cache_view cache, enum leaf_table table,
                   uint64_t key)
{
    struct tree tree;
    struct descent descent = {.key = key};
    if (is_usable(db, cache) && locate(db, cache, table, &tree, &descent)) {
        pages_announce(db->file, descent.page);
    }
}
