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
#define MOST_ADJACENT 32

/* The cache has an interior page as a list of its children: the highest key, and the page. */
#define CHILD_BYTES (sizeof(uint64_t) + sizeof(uint32_t))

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
    uint32_t page;  /* 0 if it is lost */
    uint64_t after; /* the keys under that page, as far as those above it tell */
    uint64_t through;
    size_t most_adjacent;
    size_t adjacent; /* see struct leaf */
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

static size_t first_row_from(const struct leaf *leaf, uint64_t key)
{
    size_t low = 0;
    for (size_t high = leaf->row_count; low < high;) {
        size_t middle = (low + high) / 2;
        struct decoder cell = cell_at(leaf->page, middle);
        take_number(&cell);
        if (take_number(&cell) < key) {
            low = middle + 1;
        } else {
            high = middle;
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

static uint32_t page_of(const uint8_t *child)
{
    return load_big_u32(child + sizeof(uint64_t));
}

/* Keys are mostly spread evenly, so it walks from a guess. A binary search would wait for memory at
 * each of its steps. */
static void descend(void *context, struct slice interior)
{
    struct descent *descent = context;
    const uint8_t *children = interior.bytes;
    size_t last = interior.size / CHILD_BYTES - 1;
    uint64_t through = descent->through != UINT64_MAX || last == 0
                           ? descent->through
                           : load_u64(children + (last - 1) * CHILD_BYTES);
    uint64_t guess =
        (descent->key - descent->after) * (last + 1) / GREATER(through - descent->after, 1);
    const uint8_t *child = children + LESSER(guess, last) * CHILD_BYTES;
    while (load_u64(child) < descent->key) {
        child += CHILD_BYTES;
    }
    while (child > children && load_u64(child - CHILD_BYTES) >= descent->key) {
        child -= CHILD_BYTES;
    }
    descent->after = child > children ? load_u64(child - CHILD_BYTES) : descent->after;
    descent->through = LESSER(descent->through, load_u64(child));
    descent->page = page_of(child);
    descent->adjacent = 0;
    while (descent->adjacent < descent->most_adjacent && child < children + last * CHILD_BYTES &&
           page_of(child + CHILD_BYTES) == page_of(child) + 1) {
        child += CHILD_BYTES;
        descent->adjacent++;
    }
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
    uint8_t children[CACHE_ITEM_BYTES];
    size_t last = LESSER(count_cells(page), sizeof children / CHILD_BYTES - 1);
    for (size_t i = 0; i <= last; i++) {
        struct decoder cell = cell_at(page, i);
        struct slice number = decode_bytes(&cell, sizeof(uint32_t));
        store_u64(children + i * CHILD_BYTES, i == last ? UINT64_MAX : take_number(&cell));
        memcpy(children + i * CHILD_BYTES + sizeof(uint64_t),
               i == last || number.size == 0 ? page + LAST_CHILD_AT : number.bytes,
               sizeof(uint32_t));
    }
    struct slice item = {children, (last + 1) * CHILD_BYTES};
    cache_put(cache, cache_key_of(table, descent->page), item);
    descend(descent, item);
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
    return leaf->number == number;
}

static bool find_row(struct leaf *leaf, uint64_t key)
{
    leaf->row_count = leaf->page[0] == LEAF_PAGE ? count_cells(leaf->page) : 0;
    leaf->found = first_row_from(leaf, key);
    return leaf->found < leaf->row_count;
}

static bool find(struct leaf *leaf, struct database *db, struct cache_view cache,
                 enum leaf_table table, struct descent descent)
{
    struct tree tree;
    if (!is_usable(db, cache) || !locate(db, cache, table, &tree, &descent) ||
        !load(leaf, db, descent.page)) {
        return false;
    }
    leaf->adjacent = descent.adjacent;
    leaf->store_bytes = tree.store_bytes;
    return find_row(leaf, descent.key);
}

bool leaf_find(struct leaf *leaf, struct database *db, struct cache_view cache,
               enum leaf_table table, uint64_t key)
{
    return find(leaf, db, cache, table, (struct descent){.key = key, .through = UINT64_MAX});
}

bool leaf_find_next(struct leaf *leaf, struct database *db, struct cache_view cache,
                    enum leaf_table table, uint64_t key)
{
    if (++leaf->found < leaf->row_count) {
        return true;
    }
    if (leaf->adjacent == 0) {
        return find(
            leaf, db, cache, table,
            (struct descent){.key = key, .through = UINT64_MAX, .most_adjacent = MOST_ADJACENT});
    }
    leaf->adjacent--;
    leaf->number = pages_read_exact(db->file, leaf->number + 1, leaf->page) ? leaf->number + 1 : 0;
    return leaf->number != 0 && find_row(leaf, key);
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
    struct descent descent = {.key = key, .through = UINT64_MAX, .page = tree.root};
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
    struct descent descent = {.key = key, .through = UINT64_MAX};
    if (is_usable(db, cache) && locate(db, cache, table, &tree, &descent)) {
        pages_announce(db->file, descent.page);
    }
}
