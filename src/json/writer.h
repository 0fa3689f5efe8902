/* Writes JSON without spacing or line breaks. Each function adds to `out`, whose `failed` tells of
 * a lack of memory. The export's checksum covers what these write, so it must never change. */
#ifndef TALLY_JSON_WRITER_H
#define TALLY_JSON_WRITER_H

#include <tally/tally.h>

#include "base/buffer.h"

/* In quotes, with control characters escaped. A byte that is not UTF-8 becomes U+FFFD. */
void json_put_string(struct buffer *out, const char *text);

void json_put_unsigned(struct buffer *out, uint64_t value);

/* An event that a store lent, or any other that is part of a struct event_view. Its data and
 * metadata are copied byte for byte. */
void json_put_event(struct buffer *out, const tally_event *event);

/* The same without the braces, for an object that has more fields. */
void json_put_event_fields(struct buffer *out, const tally_event *event);

/* {"first":1,"last":3} */
void json_put_receipt(struct buffer *out, const tally_receipt *receipt);

/* {"name":"invoice","value":7} */
void json_put_counter(struct buffer *out, const char *name, int64_t value);

/* {"name":"search","position":7}, and "lag", the distance to `last_position`, unless that is NULL.
 */
void json_put_checkpoint(struct buffer *out, const char *name, uint64_t position,
                         const uint64_t *last_position);

/* The same, and if it has them "owner" and "error":{"position":8,"message":"..."}. */
void json_put_listed_checkpoint(struct buffer *out, const tally_checkpoint *checkpoint,
                                uint64_t last_position);

/* {"events":3,"counters":1,"checkpoints":0,"head":3} */
void json_put_totals(struct buffer *out, const tally_totals *totals);

/* {"matched":3,"erased":2} */
void json_put_erasure_report(struct buffer *out, const tally_erasure_report *report);

/* {"events":3,"head":3,"types":{"Opened":3},"bytes":90,"earliest":TIME,"latest":TIME,
 *  "period_seconds":60,"activity":{TIME:3}}, without the two times if there is no event. */
void json_put_summary(struct buffer *out, const tally_summary *summary);

/* Copies JSON, escaping what its strings may hold but a terminal would obey: DEL, the C1 controls,
 * and the marks that change the direction of text. The values stay the same. */
void json_put_for_terminal(struct buffer *out, struct slice json);

#endif
