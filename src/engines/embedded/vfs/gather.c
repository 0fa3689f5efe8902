#include "engines/embedded/vfs/gather.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

bool gather_has_room(const struct gather *gather, size_t size, int64_t offset)
{
    return gather->size + size <= GATHER_BYTES &&
           (gather->size == 0 || offset == gather->offset + (int64_t)gather->size);
}

uint8_t *gather_add(struct gather *gather, const void *bytes, size_t size, int64_t offset)
{
    assert(gather_has_room(gather, size, offset));
    if (gather->bytes == NULL && (gather->bytes = malloc(GATHER_BYTES)) == NULL) {
        return NULL;
    }
    uint8_t *copy = memcpy(gather->bytes + gather->size, bytes, size);
    gather->offset = offset - (int64_t)gather->size;
    gather->size += size;
    return copy;
}

int gather_flush(struct gather *gather, sqlite3_file *file)
{
    int code = gather->size == 0
                   ? SQLITE_OK
                   : file->pMethods->xWrite(file, gather->bytes, (int)gather->size, gather->offset);
    gather->size = code == SQLITE_OK ? 0 : gather->size;
    return code;
}
