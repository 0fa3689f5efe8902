#include "sqltools/dsql_rules/tokens.h"

#include <pg_query.h>
#include <strings.h>

/* The scanner answers in protocol buffers: a ScanResult of ScanTokens, whose fields are numbers. */
enum { WIRE_BYTES = 2 };
enum { FIELD_START = 1, FIELD_END = 2 };

static struct slice token_of(const char *text, struct slice message)
{
    struct decoder fields = decoder_of(message);
    uint64_t bounds[FIELD_END + 1] = {0};
    while (fields.left > 0) {
        uint64_t field = decode_varint(&fields) >> 3;
        bounds[field <= FIELD_END ? field : 0] = decode_varint(&fields);
    }
    /* The end is wrong for a few kinds of quoted token, whose length matters to nobody. */
    uint64_t size =
        bounds[FIELD_END] > bounds[FIELD_START] ? bounds[FIELD_END] - bounds[FIELD_START] : 1;
    return (struct slice){(const uint8_t *)text + bounds[FIELD_START], size};
}

static bool is_comment(struct slice token)
{
    const char *text = (const char *)token.bytes;
    return strncmp(text, "--", 2) == 0 || strncmp(text, "/*", 2) == 0;
}

static void take_tokens(const char *text, PgQueryProtobuf answer, struct sql_tokens *tokens)
{
    struct decoder fields = decoder_of((struct slice){(const uint8_t *)answer.data, answer.len});
    while (fields.left > 0) {
        bool is_token = (decode_varint(&fields) & 7) == WIRE_BYTES;
        uint64_t size = decode_varint(&fields);
        if (is_token) {
            struct slice token = token_of(text, decode_bytes(&fields, size));
            if (!is_comment(token)) {
                vector_push(&tokens->storage, token);
            }
        }
    }
    tokens->items = tokens->storage.items;
    tokens->count = tokens->storage.count;
}

tally_status sql_tokens_scan(const char *text, struct sql_tokens *tokens, const char **where,
                             struct call *call)
{
    PgQueryScanResult scanned = pg_query_scan(text);
    tally_status status = TALLY_OK;
    if (scanned.error != NULL) {
        *where = sql_place_of(text, scanned.error->cursorpos);
        const char *message = scanned.error->message;
        status = call_fail(call, TALLY_INVALID, "%.*s", (int)LESSER(strcspn(message, "\r\n"), 120),
                           message);
    } else {
        take_tokens(text, scanned.pbuf, tokens);
    }
    pg_query_free_scan_result(scanned);
    return tokens->storage.failed ? call_no_memory(call) : status;
}

void sql_tokens_free(struct sql_tokens *tokens)
{
    vector_free(&tokens->storage);
}

bool sql_token_is(const struct sql_tokens *tokens, size_t index, const char *words)
{
    return index < tokens->count && sql_word_in(tokens->items[index], words);
}

bool sql_word_in(struct slice word, const char *words)
{
    while (*words != '\0') {
        size_t size = strcspn(words, " ");
        if (size == word.size && strncasecmp((const char *)word.bytes, words, size) == 0) {
            return true;
        }
        words += size + (words[size] == ' ');
    }
    return false;
}

/* Such positions count characters, from 1. */
const char *sql_place_of(const char *text, int64_t position)
{
    for (; *text != '\0' && position > 1; position--) {
        do {
            text++;
        } while (((uint8_t)*text & 0xc0) == 0x80);
    }
    return text;
}
