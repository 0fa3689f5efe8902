/* The file is a series of frames: a size, then items, then a checksum. */
#include "features/transfer/item_spool.h"

#include <errno.h>

#include "base/hash.h"
#include "base/temporary.h"

#define FRAME_BYTES MIB

static tally_status write_frame(struct item_spool *spool, struct call *call)
{
    struct buffer *tail = &spool->tail;
    checksum_put(tail, spool->written++);
    if (tail->failed) {
        return call_no_memory(call);
    }
    tally_status status = spool->file == NULL ? temporary_open(&spool->file, call) : TALLY_OK;
    if (status == TALLY_OK && (fwrite(&tail->size, sizeof tail->size, 1, spool->file) != 1 ||
                               fwrite(tail->bytes, tail->size, 1, spool->file) != 1)) {
        return temporary_fail("write", call);
    }
    buffer_clear(tail);
    return status;
}

tally_status item_spool_add(struct item_spool *spool, uint64_t number, struct slice bytes,
                            struct call *call)
{
    buffer_put_varint(&spool->tail, number);
    buffer_put_varint(&spool->tail, bytes.size);
    buffer_put(&spool->tail, bytes.bytes, bytes.size);
    return spool->tail.failed || spool->tail.size >= FRAME_BYTES ? write_frame(spool, call)
                                                                 : TALLY_OK;
}

static tally_status read_frame(struct item_spool *spool, struct call *call)
{
    size_t size = 0;
    errno = EIO;
    if ((spool->replayed == 0 && fseek(spool->file, 0, SEEK_SET) != 0) ||
        fread(&size, sizeof size, 1, spool->file) != 1 || size > spool->tail.capacity) {
        return temporary_fail("read", call);
    }
    buffer_clear(&spool->frame);
    uint8_t *bytes = buffer_extend(&spool->frame, size);
    if (bytes == NULL) {
        return call_no_memory(call);
    }
    struct slice frame = {bytes, size};
    if (fread(bytes, size, 1, spool->file) != 1 || !checksum_take(&frame, spool->replayed++)) {
        return temporary_fail("read", call);
    }
    spool->unread = decoder_of(frame);
    return call_check_cancelled(call);
}

tally_status item_spool_next(struct item_spool *spool, uint64_t *number, struct slice *bytes,
                             struct call *call)
{
    tally_status status = TALLY_OK;
    if (spool->unread.left == 0 && spool->replayed < spool->written) {
        status = read_frame(spool, call);
    } else if (spool->unread.left == 0 && !spool->tail_is_taken) {
        spool->unread = decoder_of(buffer_slice(&spool->tail));
        spool->tail_is_taken = true;
    }
    *bytes = (struct slice){0};
    if (status == TALLY_OK && spool->unread.left > 0) {
        *number = decode_varint(&spool->unread);
        *bytes = decode_bytes(&spool->unread, decode_varint(&spool->unread));
    }
    return status;
}

void item_spool_free(struct item_spool *spool)
{
    if (spool->file != NULL) {
        fclose(spool->file);
    }
    buffer_free(&spool->tail);
    buffer_free(&spool->frame);
}
