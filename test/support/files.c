#include "support/files.h"

#include <stdio.h>
#include <stdlib.h>

const char *const store_suffixes[STORE_FILES] = {"", "-wal", "-journal"};

static const char *join(const char *path, const char *suffix, char joined[TEST_PATH_BYTES])
{
    snprintf(joined, TEST_PATH_BYTES, "%s%s", path, suffix);
    return joined;
}

void file_load(const char *path, const char *suffix, struct buffer *contents)
{
    char name[TEST_PATH_BYTES];
    buffer_clear(contents);
    FILE *file = fopen(join(path, suffix, name), "rb");
    if (file != NULL) {
        char piece[16 * KIB];
        for (size_t size; (size = fread(piece, 1, sizeof piece, file)) > 0;) {
            buffer_put(contents, piece, size);
        }
        fclose(file);
    }
}

void file_save(const char *path, const char *suffix, struct slice contents)
{
    char name[TEST_PATH_BYTES];
    FILE *file = fopen(join(path, suffix, name), "wb");
    assert(file != NULL);
    bool saved = contents.size == 0 || fwrite(contents.bytes, contents.size, 1, file) == 1;
    saved = fclose(file) == 0 && saved;
    assert(saved);
}

size_t store_wal_bytes(const char *path)
{
    static const uint8_t no_page[4];
    struct buffer wal = {0};
    file_load(path, "-wal", &wal);
    size_t size = WAL_HEADER_BYTES;
    while (size + FRAME_BYTES <= wal.size && memcmp(wal.bytes + size, no_page, 4) != 0) {
        size += FRAME_BYTES;
    }
    buffer_free(&wal);
    return size;
}

void store_remove(const char *path)
{
    char name[TEST_PATH_BYTES];
    remove(join(path, "-shm", name));
    for (size_t i = 0; i < STORE_FILES; i++) {
        remove(join(path, store_suffixes[i], name));
    }
}

void store_copy(const char *from, const char *to)
{
    struct buffer contents = {0};
    store_remove(to);
    for (size_t i = 0; i < STORE_FILES; i++) {
        file_load(from, store_suffixes[i], &contents);
        if (contents.size > 0) {
            file_save(to, store_suffixes[i], buffer_slice(&contents));
        }
    }
    buffer_free(&contents);
}

static int take_number(void *number, int count, char **values, char **names)
{
    *(int64_t *)number = values[0] == NULL ? 0 : strtoll(values[0], NULL, 10);
    return 0;
}

int64_t store_sql(const char *path, const char *sql)
{
    sqlite3 *db = NULL;
    int64_t number = 0;
    assert_int_equal(sqlite3_open(path, &db), SQLITE_OK);
    if (sqlite3_exec(db, sql, take_number, &number, NULL) != SQLITE_OK) {
        fail_msg("%s: %s", sql, sqlite3_errmsg(db));
    }
    sqlite3_close(db);
    return number;
}

sqlite3 *store_hold(const char *path, const char *sql)
{
    sqlite3 *db = NULL;
    assert_int_equal(sqlite3_open(path, &db), SQLITE_OK);
    assert_int_equal(sqlite3_exec(db, sql, NULL, NULL, NULL), SQLITE_OK);
    return db;
}
