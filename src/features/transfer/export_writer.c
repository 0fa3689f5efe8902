#include "features/transfer/export_writer.h"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdio.h>

#include "base/base64.h"
#include "core/store.h"
#include "json/writer.h"

#define FLUSH_BYTES (64 * KIB)

static tally_status refuse_digest(struct call *call)
{
    return call_fail(call, TALLY_IO, "OpenSSL could not compute SHA-256");
}

static tally_status write_out(struct transcript *transcript, struct call *call)
{
    struct buffer *text = &transcript->text;
    if (text->failed) {
        return call_no_memory(call);
    }
    tally_status status = TALLY_OK;
    if (transcript->write != NULL) {
        status = transcript->write(transcript->context, text->bytes, text->size);
    }
    buffer_clear(text);
    return store_callback_result(status, "write", call);
}

static tally_status flush(struct transcript *transcript, struct call *call)
{
    if (!EVP_DigestUpdate(transcript->digest, transcript->text.bytes, transcript->text.size)) {
        return refuse_digest(call);
    }
    tally_status status = call_check_cancelled(call);
    return status == TALLY_OK ? write_out(transcript, call) : status;
}

static tally_status end_line(struct transcript *transcript, struct call *call)
{
    struct buffer *text = &transcript->text;
    buffer_put_text(text, "}\n");
    return text->failed || text->size >= FLUSH_BYTES ? flush(transcript, call) : TALLY_OK;
}

tally_status transcript_begin(struct transcript *transcript, struct call *call)
{
    transcript->digest = EVP_MD_CTX_new();
    if (transcript->digest == NULL) {
        return call_no_memory(call);
    }
    if (!EVP_DigestInit_ex(transcript->digest, EVP_sha256(), NULL)) {
        return refuse_digest(call);
    }
    buffer_printf(&transcript->text, "{\"tally_export\":%d", TRANSCRIPT_VERSION);
    return end_line(transcript, call);
}

tally_status transcript_add_event(struct transcript *transcript, const tally_event *event,
                                  const char *key, const uint8_t *seal, struct call *call)
{
    struct buffer *text = &transcript->text;
    buffer_put_text(text, "{\"event\":{");
    json_put_event_fields(text, event);
    if (key != NULL) {
        buffer_put_text(text, ",\"key\":");
        json_put_string(text, key);
    }
    if (seal != NULL) {
        buffer_put_text(text, ",\"seal\":\"");
        base64_encode(text, (struct slice){seal, RECORD_SEAL_BYTES});
        buffer_put_byte(text, '"');
    }
    buffer_put_byte(text, '}');
    transcript->totals->events++;
    return end_line(transcript, call);
}

tally_status transcript_add_cell(struct transcript *transcript, enum cell_kind kind,
                                 const struct cell *cell, struct call *call)
{
    struct buffer *text = &transcript->text;
    if (kind == CELL_COUNTER) {
        buffer_put_text(text, "{\"counter\":");
        json_put_counter(text, cell->name, cell->value);
        transcript->totals->counters++;
    } else {
        buffer_put_text(text, "{\"checkpoint\":");
        json_put_checkpoint(text, cell->name, (uint64_t)cell->value, NULL);
        transcript->totals->checkpoints++;
    }
    return end_line(transcript, call);
}

tally_status transcript_end(struct transcript *transcript, char checksum[TRANSCRIPT_CHECKSUM_BYTES],
                            struct call *call)
{
    buffer_put_text(&transcript->text, "{\"totals\":");
    json_put_totals(&transcript->text, transcript->totals);
    buffer_put_text(&transcript->text, "}\n");
    tally_status status = flush(transcript, call);
    if (status != TALLY_OK) {
        return status;
    }
    uint8_t digest[SHA256_DIGEST_LENGTH];
    if (!EVP_DigestFinal_ex(transcript->digest, digest, NULL)) {
        return refuse_digest(call);
    }
    for (size_t i = 0; i < sizeof digest; i++) {
        snprintf(checksum + 2 * i, sizeof "ff", "%02x", digest[i]);
    }
    buffer_printf(&transcript->text, "{\"sha256\":\"%s\"}\n", checksum);
    return write_out(transcript, call);
}

void transcript_free(struct transcript *transcript)
{
    EVP_MD_CTX_free(transcript->digest);
    buffer_free(&transcript->text);
}
