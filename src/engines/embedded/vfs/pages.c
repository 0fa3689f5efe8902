/* A page with no frame in the -wal is the same in the main file as in a reader's snapshot, and
 * stays so: a checkpoint copies no frame that a reader does not see. The -wal starts over under a
 * reader only if the main file has all of its snapshot. */
#include "engines/embedded/vfs/pages.h"

#include "engines/embedded/vfs/file.h"

#define PAGE_SIZE_AT 16

/* An overflow page starts with the number of the next. From so many pages on, that could pass for
 * the first byte of a table's page, and the payload after it for rows. */
#define MOST_PAGES (UINT32_C(5) << 24)

/* Each region of the -shm file has the page numbers of so many frames, and then a hash table of
 * indexes into those, from 1. In the first, the header takes the place of some. */
#define REGION_FRAMES 4096
#define HEADER_FRAMES 34
#define HASH_SLOTS 8192
#define HASH_FACTOR 383

/* Raises `*frame` to the page's last one in the region, of those that are committed. */
static bool find_in_region(const uint8_t *bytes, uint32_t region, uint32_t committed,
                           uint32_t number, uint32_t *frame)
{
    const volatile uint32_t *numbers = (const void *)bytes;
    const volatile uint16_t *slots = (const void *)(bytes + REGION_FRAMES * sizeof *numbers);
    for (uint32_t i = 0; i < HASH_SLOTS; i++) {
        uint32_t index = slots[(number * HASH_FACTOR + i) % HASH_SLOTS];
        if (index == 0) {
            return true;
        }
        index += region == 0 ? HEADER_FRAMES : 0;
        if (index > REGION_FRAMES) {
            return false;
        }
        uint32_t found = region * REGION_FRAMES + index - HEADER_FRAMES;
        if (numbers[index - 1] == number && found <= committed) {
            *frame = GREATER(*frame, found);
        }
    }
    return false;
}

/* Sets `*frame` to 0 if the page has none. */
static bool find_frame(const struct vfs_file *file, uint32_t number, uint32_t *frame,
                       uint64_t *salt)
{
    struct wal_state state;
    *frame = 0;
    if (number == 0 || file->wal == NULL || !shm_read_state(file, &state) ||
        state.pages >= MOST_PAGES) {
        return false;
    }
    *salt = state.salt;
    uint32_t region =
        state.frames == 0 ? 0 : (state.frames + HEADER_FRAMES - 1) / REGION_FRAMES + 1;
    bool known = region <= file->shm.regions.count;
    while (known && *frame == 0 && region-- > 0) {
        known =
            find_in_region(file->shm.regions.items[region], region, state.frames, number, frame);
    }
    return known;
}

static int64_t offset_of(uint32_t number)
{
    return ((int64_t)number - 1) * PAGE_BYTES;
}

bool pages_measure(struct vfs_file *file, uint64_t *bytes)
{
    uint8_t size[2];
    sqlite3_int64 length = 0;
    bool known = lower_read(file->lower, size, sizeof size, PAGE_SIZE_AT) == SQLITE_OK &&
                 file->lower->pMethods->xFileSize(file->lower, &length) == SQLITE_OK;
    *bytes = (uint64_t)length;
    return known && (size[0] << 8 | size[1]) == PAGE_BYTES && length / PAGE_BYTES < MOST_PAGES;
}

bool pages_read_exact(struct vfs_file *file, uint32_t number, uint8_t page[PAGE_BYTES])
{
    uint32_t frame;
    uint64_t salt;
    return find_frame(file, number, &frame, &salt) && frame == 0 &&
           readahead_read(&file->readahead, file->lower, page, PAGE_BYTES, offset_of(number)) ==
               SQLITE_OK;
}

bool pages_read_recent(struct vfs_file *file, uint32_t number, uint8_t page[PAGE_BYTES])
{
    uint32_t frame;
    uint64_t salt;
    if (!find_frame(file, number, &frame, &salt)) {
        return false;
    }
    if (frame == 0) {
        return lower_read(file->lower, page, PAGE_BYTES, offset_of(number)) == SQLITE_OK;
    }

    /* A -wal that starts over has its new salt in the -shm before it loses any frame. */
    struct wal_state after;
    return lower_read(file->wal->lower, page, PAGE_BYTES,
                      frame_offset(frame, PAGE_BYTES) + FRAME_HEADER_BYTES) == SQLITE_OK &&
           shm_read_state(file, &after) && after.salt == salt;
}

void pages_announce(struct vfs_file *file, uint32_t number)
{
    file_will_read(file->locks.number, offset_of(number), PAGE_BYTES);
}
