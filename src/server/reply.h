/* Sets an exchange's reply: a success, or problem details (RFC 9457). */
#ifndef TALLY_SERVER_REPLY_H
#define TALLY_SERVER_REPLY_H

#include "server/exchange.h"

#define TYPE_JSON "application/json"
#define TYPE_JSON_LINES "application/x-ndjson"

/* Reasons to refuse a request without asking the store. */
enum refusal {
    REFUSAL_UNAUTHORIZED,
    REFUSAL_FORBIDDEN,
    REFUSAL_NOT_FOUND,
    REFUSAL_METHOD,
    REFUSAL_TOO_LARGE,
    REFUSAL_MEDIA_TYPE,
    REFUSAL_BUSY
};

/* Makes `reply.text` a success. */
void reply_ok(struct exchange *exchange, const char *type);

/* The same for a text that may be large, of which only a few are sent at once. */
void reply_ok_if_room(struct exchange *exchange, const char *type);

/* Both strings must outlive the exchange. */
void reply_header(struct exchange *exchange, const char *name, const char *value);

/* These replace the text with a problem. If a streamed reply has begun, they break it off. */
void reply_refusal(struct exchange *exchange, enum refusal refusal, const char *format, ...)
    PRINTF_LIKE(3);
void reply_failure(struct exchange *exchange, tally_status status);
void reply_conflict(struct exchange *exchange, const tally_receipt *receipt);

/* reply_ok with JSON, or reply_failure. */
void reply_result(struct exchange *exchange, tally_status status);

/* Adds the problem of a failed call to `out`, and logs it if the fault is the server's. */
void reply_put_failure(struct exchange *exchange, tally_status status, struct buffer *out);

#endif
