#include "engines/embedded/vfs/stamp.h"

#include "base/hash.h"
#include "engines/embedded/vfs/frames.h"

#define FRAMES_AT 8
#define COPIED_AT 12
#define CHECKSUM_AT 16

static void store_word(uint8_t *bytes, uint32_t word, bool big_endian)
{
    for (int i = 0; i < 4; i++) {
        bytes[big_endian ? 3 - i : i] = (uint8_t)(word >> 8 * i);
    }
}

static uint32_t checksum_of(const uint8_t *bytes)
{
    return (uint32_t)hash64((struct slice){.bytes = bytes, .size = CHECKSUM_AT}, 0);
}

int stamp_read(sqlite3_file *main, struct stamp *stamp)
{
    uint8_t bytes[STAMP_BYTES];
    int code = main->pMethods->xRead(main, bytes, sizeof bytes, STAMP_AT);
    if (code != SQLITE_OK && code != SQLITE_IOERR_SHORT_READ) {
        return code;
    }
    *stamp = (struct stamp){.salt = load_u64(bytes)};
    if (load_big_u32(bytes + CHECKSUM_AT) == checksum_of(bytes)) {
        stamp->frames = load_big_u32(bytes + FRAMES_AT);
        stamp->copied = load_big_u32(bytes + COPIED_AT);
    }
    return SQLITE_OK;
}

int stamp_write(sqlite3_file *main, struct stamp stamp)
{
    uint8_t bytes[STAMP_BYTES];
    store_u64(bytes, stamp.salt);
    store_word(bytes + FRAMES_AT, stamp.frames, true);
    store_word(bytes + COPIED_AT, stamp.copied, true);
    store_word(bytes + CHECKSUM_AT, checksum_of(bytes), true);
    return main->pMethods->xWrite(main, bytes, sizeof bytes, STAMP_AT);
}

/* The checksum is linear, so the two words after the salt can be solved for, to give these 16 bytes
 * the sum that they had. */
void stamp_salt_page(uint8_t *page, const uint8_t *wal_header)
{
    bool big_endian = wal_is_big_endian(wal_header);
    uint8_t *at = page + STAMP_AT;
    struct wal_checksum zero = {0};
    struct wal_checksum wanted = wal_checksum_add(zero, at, 16, big_endian);
    memcpy(at, wal_header + WAL_SALT_AT, 8);
    struct wal_checksum salt = wal_checksum_add(zero, at, 8, big_endian);
    store_word(at + 8, wanted.first - salt.first - salt.second, big_endian);
    store_word(at + 12, wanted.second - salt.second - wanted.first, big_endian);
    assert(wal_checksum_equal(wal_checksum_add(zero, at, 16, big_endian), wanted));
}
