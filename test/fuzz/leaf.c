/* The pages of a table, edited, as leaf.c reads them. What it gives lies within the leaf, and
 * without edits it is the row that was asked for. This file takes the place of vfs/pages.c. */
#include "engines/embedded/log/leaf.h"

#include "fuzz.h"

#define ROWS 24
#define KEY_STEP 1000

static struct database db;
static struct slice image; /* page 2 is the root */
static struct slice edits;

/* An edit is a byte of page, two of place, one of length, and what to put there. */
bool pages_read_exact(struct vfs_file *file, uint32_t number, uint8_t page[PAGE_BYTES])
{
    size_t pages = image.size / PAGE_BYTES;
    if (number == 0 || number > pages) {
        return false;
    }
    memcpy(page, image.bytes + (size_t)(number - 1) * PAGE_BYTES, PAGE_BYTES);
    for (struct decoder script = decoder_of(edits); script.left > 0;) {
        size_t edited = decode_byte(&script) % pages + 1;
        size_t place = (size_t)decode_byte(&script) << 8;
        place = (place | decode_byte(&script)) % PAGE_BYTES;
        size_t size = decode_byte(&script) % 16;
        struct slice added = decode_bytes(&script, LESSER(size, script.left));
        if (edited == number) {
            memcpy(page + place, added.bytes, LESSER(added.size, PAGE_BYTES - place));
        }
    }
    return true;
}

bool pages_read_recent(struct vfs_file *file, uint32_t number, uint8_t page[PAGE_BYTES])
{
    return pages_read_exact(file, number, page);
}

bool pages_measure(struct vfs_file *file, uint64_t *bytes)
{
    *bytes = image.size;
    return true;
}

void pages_announce(struct vfs_file *file, uint32_t number)
{
    assert(number != 0);
}

static void make_image(void)
{
    static struct call call;
    call_init(&call, fuzz_host(), 0);
    db = (struct database){.call = &call, .file = (struct vfs_file *)&image};
    assert(sqlite3_open(":memory:", &db.handle) == SQLITE_OK);
    assert(database_script(&db, "PRAGMA page_size = 4096;"
                                "CREATE TABLE log (last INTEGER PRIMARY KEY, state, chunk)") ==
           TALLY_OK);
    for (uint64_t row = 1; row <= ROWS; row++) {
        assert(database_run(&db, "INSERT INTO log VALUES (?, 0, zeroblob(?))",
                            VALUES(NUMBER(row * KEY_STEP), NUMBER(row * row))) == TALLY_OK);
    }
    sqlite3_int64 size = 0;
    image.bytes = sqlite3_serialize(db.handle, "main", &size, 0);
    image.size = (size_t)size;
    assert(database_script(&db, "BEGIN; SELECT count(*) FROM log") == TALLY_OK);
}

static void use_leaf(const struct leaf *leaf, uint64_t wanted)
{
    assert(leaf->found < leaf->row_count);
    for (size_t row = 0; row < leaf->row_count; row++) {
        uint64_t key = 0;
        struct slice blob = {0};
        if (leaf_row(leaf, row, &key, &blob)) {
            assert(blob.bytes >= leaf->page && blob.bytes <= leaf->page + PAGE_BYTES);
            assert(blob.size <= (size_t)(leaf->page + PAGE_BYTES - blob.bytes));
        }
        assert(edits.size > 0 || row != leaf->found ||
               (key == wanted * KEY_STEP && blob.size == wanted * wanted));
    }
}

/* The first byte chooses the row from which it reads on. */
void fuzz_one(struct slice input)
{
    if (image.bytes == NULL) {
        make_image();
    }
    struct decoder script = decoder_of(input);
    uint64_t first = decode_byte(&script) % ROWS + 1;
    edits = decode_bytes(&script, script.left);

    struct cache_budget budget = {.own_bytes = MIB};
    struct cache_view cache = {.cache = cache_new(&budget)};
    for (db.leaf_misses = 0; db.leaf_misses < 31;) {
        assert(leaf_note_miss(&db, cache, LEAF_LOG, first * KEY_STEP) == TALLY_OK);
    }
    struct leaf leaf = {0};
    bool found = false;
    for (uint64_t row = first; row <= ROWS; row++) {
        uint64_t key = (row - 1) * KEY_STEP + 1;
        leaf_announce(&db, cache, LEAF_LOG, key);
        found = (found ? leaf_find_next : leaf_find)(&leaf, &db, cache, LEAF_LOG, key);
        assert(found || edits.size > 0);
        if (found) {
            use_leaf(&leaf, row);
        }
    }
    cache_free(cache.cache);
}
