/* Events, queries and conditions as the parser puts them together, with the rules that do it.
 *
 *     struct query_draft draft = {0};
 *     status = json_parse(text, &json_query, &draft, call);
 *     ...draft.query...
 *     query_draft_free(&draft);
 *
 * Each draft starts zeroed, and its rule empties it at the start of the next value. */
#ifndef TALLY_JSON_DRAFTS_H
#define TALLY_JSON_DRAFTS_H

#include "base/arena.h"
#include "base/vector.h"
#include "format/record.h"
#include "json/parser.h"

/* More than the most items need, each with a name of the longest kind. */
#define JSON_MAX_QUERY_BYTES (64 * MIB)

/* The event comes out clean (see event.h). */
struct event_draft {
    struct event_view view;
    struct arena arena;
    struct buffer decoded;
};

extern const struct json_rule json_event_type;
extern const struct json_rule json_event_tags;
extern const struct json_rule json_event_data;
extern const struct json_rule json_event_bytes;
extern const struct json_rule json_event_metadata;

/* The fields of an event but for its position and time, for an object that has a draft at `offset`.
 * Its rule must call event_draft_clear when it opens. */
#define JSON_EVENT_FIELDS(offset, type_required)                                                   \
    {"type", &json_event_type, offset, type_required}, {"tags", &json_event_tags, offset},         \
        {"data", &json_event_data, offset}, {"data_base64", &json_event_bytes, offset},            \
    {                                                                                              \
        "metadata", &json_event_metadata, offset                                                   \
    }

void event_draft_clear(struct event_draft *draft);
void event_draft_free(struct event_draft *draft);

typedef VECTOR(const char *) name_vector;

struct query_draft {
    tally_query query;
    struct arena arena;
    VECTOR(tally_query_item) items;
    name_vector types; /* of the item being read */
    name_vector tags;
};

extern const struct json_rule json_query;
void query_draft_free(struct query_draft *draft);

struct condition_draft {
    tally_condition condition;
    bool whole; /* set once a condition has been read to its end */
    struct query_draft query;
};

extern const struct json_rule json_condition;

#endif
