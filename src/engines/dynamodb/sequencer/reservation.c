#include "engines/dynamodb/sequencer/reservation.h"

#include "base/base64.h"
#include "base/hash.h"
#include "engines/dynamodb/client/keys.h"

#define NONCE_BYTES 6
#define STAMP_BYTES 3

/* A stamp is taken for the latest time with its bits that is at most this far ahead. They repeat
 * after 194 days. A mistake can end a lease early, which is safe, or leave it to the observer's
 * monotonic clock. */
#define MOST_AHEAD_S 86400

static uint64_t low_bytes(uint64_t number, size_t count)
{
    return number & ((UINT64_C(1) << 8 * count) - 1);
}

static void put_bytes(struct buffer *out, uint64_t number, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        buffer_put_byte(out, (uint8_t)(number >> 8 * i));
    }
}

static uint64_t take_bytes(struct decoder *input, size_t count)
{
    uint64_t number = 0;
    for (size_t i = 0; i < count; i++) {
        number |= (uint64_t)decode_byte(input) << 8 * i;
    }
    return number;
}

static uint64_t id_of(const char *name)
{
    return hash64(slice_of_text(name), 0) | 1;
}

void reservation_put_name(struct buffer *out, const struct reservation *reservation)
{
    if (reservation->nonce == 0) {
        buffer_put(out, address_id_text(reservation->id).text, ID_DIGITS + 1);
        return;
    }
    struct buffer bytes = {0};
    put_bytes(&bytes, reservation->nonce, NONCE_BYTES);
    put_bytes(&bytes, (uint64_t)(reservation->stamp.time_us / SECOND_US), STAMP_BYTES);
    buffer_put_varint(&bytes, 2 * reservation->count + reservation->stamp.shared);
    buffer_put_varint(&bytes, (uint64_t)(reservation->lease_us / MILLISECOND_US));
    for (size_t i = 0; i < reservation->write_set.count; i++) {
        put_bytes(&bytes, reservation->write_set.fingerprints[i], sizeof(uint16_t));
    }
    base64_encode(out, buffer_slice(&bytes));
    buffer_put_byte(out, '\0');
    out->failed |= bytes.failed;
    buffer_free(&bytes);
}

void reservation_pack(struct buffer *out, struct reservation *reservation)
{
    assert(reservation->ranges == 0 && out->size == 0);
    if (reservation->nonce == 0) {
        reservation->nonce = GREATER(low_bytes(reservation->id, NONCE_BYTES), 1);
    }
    reservation_put_name(out, reservation);
    if (!out->failed) {
        reservation->id = id_of((const char *)out->bytes);
    }
}

bool reservation_unpack(const char *name, const struct service_clock *clock, struct buffer *scratch,
                        struct reservation *reservation)
{
    buffer_clear(scratch);
    if (!base64_decode(scratch, slice_of_text(name)) || scratch->failed) {
        return false;
    }
    struct decoder input = decoder_of(buffer_slice(scratch));
    *reservation = (struct reservation){.id = id_of(name)};
    reservation->nonce = take_bytes(&input, NONCE_BYTES);

    int64_t earliest_us = 0;
    int64_t latest_us = 0;
    clock_bounds(clock, &earliest_us, &latest_us);
    int64_t bound_s = latest_us / SECOND_US + MOST_AHEAD_S;
    uint64_t age_s = low_bytes((uint64_t)bound_s - take_bytes(&input, STAMP_BYTES), STAMP_BYTES);
    reservation->stamp.time_us = (bound_s - (int64_t)age_s) * SECOND_US;

    uint64_t size = decode_varint(&input);
    reservation->count = size / 2;
    reservation->stamp.shared = size % 2 == 1;
    uint64_t lease_ms = decode_varint(&input);
    reservation->lease_us = (int64_t)LESSER(lease_ms, LONGEST_LEASE_MS) * MILLISECOND_US;
    struct write_set *write_set = &reservation->write_set;
    write_set->any = input.left == 0;
    while (input.left > 0 && write_set->count < WRITE_SET_MAX_FINGERPRINTS) {
        write_set->fingerprints[write_set->count++] =
            (uint16_t)take_bytes(&input, sizeof(uint16_t));
    }

    /* A close spells the name again, so no other spelling is valid. */
    buffer_clear(scratch);
    reservation_put_name(scratch, reservation);
    return !scratch->failed && strcmp((const char *)scratch->bytes, name) == 0;
}
