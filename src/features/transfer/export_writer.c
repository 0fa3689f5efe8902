#include "features/transfer/export_writer.h"

#include <inttypes.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdio.h>

#include "base/base64.h"
#include "base/timestamp.h"
#include "core/store.h"
#include "json/writer.h"

#define FLUSH_BYTES (64 * KIB)

static tally_status refuse_digest(struct call *call)
{
    return call_fail(call, TALLY_IO, "OpenSSL could not compute SHA-256");
}

static tally_status write_out(struct export_writer *export_writer, struct call *call)
{
    struct buffer *text = &export_writer->text;
    if (text->failed) {
        return call_no_memory(call);
    }
    tally_status status = TALLY_OK;
    if (export_writer->write != NULL) {
        status = export_writer->write(export_writer->context, text->bytes, text->size);
    }
    buffer_clear(text);
    return store_callback_result(status, "write", call);
}

static tally_status flush(struct export_writer *export_writer, struct call *call)
{
    if (!EVP_DigestUpdate(export_writer->digest, export_writer->text.bytes,
                          export_writer->text.size)) {
        return refuse_digest(call);
    }
    tally_status status = call_check_cancelled(call);
    return status == TALLY_OK ? write_out(export_writer, call) : status;
}

static tally_status end_line(struct export_writer *export_writer, struct call *call)
{
    struct buffer *text = &export_writer->text;
    buffer_put_text(text, "}\n");
    return text->failed || text->size >= FLUSH_BYTES ? flush(export_writer, call) : TALLY_OK;
}

tally_status export_writer_begin(struct export_writer *export_writer,
                                 const struct export_header *header, struct call *call)
{
    export_writer->digest = EVP_MD_CTX_new();
    if (export_writer->digest == NULL) {
        return call_no_memory(call);
    }
    if (!EVP_DigestInit_ex(export_writer->digest, EVP_sha256(), NULL)) {
        return refuse_digest(call);
    }
    struct buffer *text = &export_writer->text;
    buffer_printf(text, "{\"tally_export\":%" PRIu64, header->version);
    if (header->continues) {
        char time[TIMESTAMP_BYTES];
        timestamp_format(header->time_us, time);
        buffer_printf(text, ",\"after\":%" PRIu64 ",\"time\":\"%s\",\"anchor\":\"", header->after,
                      time);
        base64_encode(text, (struct slice){header->anchor.bytes, header->anchor.size});
        buffer_put_byte(text, '"');
    }
    return end_line(export_writer, call);
}

tally_status export_writer_add_event(struct export_writer *export_writer,
                                     const struct record *record, uint64_t position,
                                     struct call *call)
{
    struct buffer *text = &export_writer->text;
    struct event_view view;
    record_view(record, position, &view);
    buffer_put_text(text, "{\"event\":{");
    json_put_event_fields(text, &view.event);
    if (record->flags & RECORD_ERASURE) {
        buffer_put_text(text, ",\"erasure\":true");
    }
    const char *key = record_key(record);
    if (key != NULL) {
        buffer_put_text(text, ",\"key\":");
        json_put_string(text, key);
    }
    if (record->request_digest != NULL) {
        buffer_put_text(text, ",\"seal\":\"");
        base64_encode(text, (struct slice){record->request_digest, RECORD_DIGEST_BYTES});
        buffer_put_byte(text, '"');
    }
    buffer_put_byte(text, '}');
    export_writer->totals->events++;
    return end_line(export_writer, call);
}

tally_status export_writer_add_register(struct export_writer *export_writer,
                                        enum register_kind kind, const struct named_value *reg,
                                        struct call *call)
{
    struct buffer *text = &export_writer->text;
    if (kind == REGISTER_COUNTER) {
        buffer_put_text(text, "{\"counter\":");
        json_put_counter(text, reg->name, reg->value);
        export_writer->totals->counters++;
    } else if (kind == REGISTER_KEY) {
        buffer_put_text(text, "{\"counter_key\":{\"counter\":");
        json_put_string(text, register_key_counter(reg->name).text);
        buffer_put_text(text, ",\"key\":");
        json_put_string(text, strchr(reg->name, REGISTER_KEY_SEPARATOR) + 1);
        buffer_printf(text, ",\"by\":%" PRId64 ",\"value\":%" PRId64 "}", reg->delta, reg->value);
    } else {
        buffer_put_text(text, "{\"checkpoint\":");
        json_put_checkpoint(text, reg->name, (uint64_t)reg->value, NULL);
        export_writer->totals->checkpoints++;
    }
    return end_line(export_writer, call);
}

tally_status export_writer_end(struct export_writer *export_writer,
                               char checksum[EXPORT_WRITER_CHECKSUM_BYTES], struct call *call)
{
    buffer_put_text(&export_writer->text, "{\"totals\":");
    json_put_totals(&export_writer->text, export_writer->totals);
    buffer_put_text(&export_writer->text, "}\n");
    tally_status status = flush(export_writer, call);
    if (status != TALLY_OK) {
        return status;
    }
    uint8_t digest[SHA256_DIGEST_LENGTH];
    if (!EVP_DigestFinal_ex(export_writer->digest, digest, NULL)) {
        return refuse_digest(call);
    }
    for (size_t i = 0; i < sizeof digest; i++) {
        snprintf(checksum + 2 * i, sizeof "ff", "%02x", digest[i]);
    }
    buffer_printf(&export_writer->text, "{\"sha256\":\"%s\"}\n", checksum);
    return write_out(export_writer, call);
}

void export_writer_free(struct export_writer *export_writer)
{
    EVP_MD_CTX_free(export_writer->digest);
    buffer_free(&export_writer->text);
}
