#include "json/drafts.h"

#include "base/base64.h"
#include "format/event.h"

/* Checks a name and copies it to `*copy`. */
static tally_status keep_name(const char *what, const struct json_value *value, struct arena *arena,
                              const char **copy, struct call *call)
{
    tally_status status = name_check(what, value->text, call);
    if (status != TALLY_OK) {
        return status;
    }
    *copy = arena_text(arena, value->text, value->size);
    return *copy == NULL ? call_no_memory(call) : TALLY_OK;
}

/* ---- Events ---- */

static tally_status take_event_type(void *target, const struct json_value *value, struct call *call)
{
    struct event_draft *draft = target;
    return keep_name("type", value, &draft->arena, &draft->view.event.type, call);
}

static tally_status take_event_tag(void *target, const struct json_value *value, struct call *call)
{
    struct event_draft *draft = target;
    size_t *count = &draft->view.event.tag_count;
    for (size_t i = 0; i < *count; i++) {
        if (strcmp(draft->view.tags[i], value->text) == 0) {
            return TALLY_OK;
        }
    }
    if (*count == TALLY_MAX_TAGS) {
        return call_fail(call, TALLY_INVALID, "an event has at most %d tags", TALLY_MAX_TAGS);
    }
    return keep_name("tag", value, &draft->arena, &draft->view.tags[(*count)++], call);
}

static tally_status check_payload(const tally_event *event, struct call *call)
{
    if (event->data_size + event->metadata_size > TALLY_MAX_PAYLOAD_BYTES) {
        return call_fail(call, TALLY_INVALID, "data and metadata exceed the limit of %d bytes",
                         TALLY_MAX_PAYLOAD_BYTES);
    }
    return TALLY_OK;
}

static tally_status keep_data(struct event_draft *draft, const void *bytes, size_t size,
                              tally_encoding encoding, struct call *call)
{
    tally_event *event = &draft->view.event;
    if (event->data != NULL) {
        return call_fail(call, TALLY_INVALID, "an event has \"data\" or \"data_base64\", not both");
    }
    event->data = arena_copy(&draft->arena, bytes, size);
    event->data_size = size;
    event->data_encoding = encoding;
    return event->data == NULL ? call_no_memory(call) : check_payload(event, call);
}

static tally_status take_data(void *target, const struct json_value *value, struct call *call)
{
    return keep_data(target, value->text, value->size, TALLY_JSON, call);
}

static tally_status take_bytes(void *target, const struct json_value *value, struct call *call)
{
    struct event_draft *draft = target;
    buffer_clear(&draft->decoded);
    if (!base64_decode(&draft->decoded, slice_of_text(value->text))) {
        return call_fail(call, TALLY_INVALID,
                         "\"data_base64\" is not base64 (the standard alphabet, with padding)");
    }
    if (draft->decoded.failed) {
        return call_no_memory(call);
    }
    return keep_data(draft, draft->decoded.bytes, draft->decoded.size, TALLY_BYTES, call);
}

static tally_status take_metadata(void *target, const struct json_value *value, struct call *call)
{
    struct event_draft *draft = target;
    tally_event *event = &draft->view.event;
    event->metadata = arena_copy(&draft->arena, value->text, value->size);
    event->metadata_size = value->size;
    return event->metadata == NULL ? call_no_memory(call) : check_payload(event, call);
}

static const struct json_rule event_tag = {JSON_STRING, "a string", .take = take_event_tag};
static const struct json_field each_event_tag = {.rule = &event_tag};

const struct json_rule json_event_type = {JSON_STRING, "a string", .take = take_event_type};
const struct json_rule json_event_tags = {JSON_ARRAY, "an array of strings", &each_event_tag};
const struct json_rule json_event_data = {JSON_ANY, "a value", .take = take_data};
const struct json_rule json_event_bytes = {JSON_STRING, "a string", .take = take_bytes};
const struct json_rule json_event_metadata = {JSON_ANY, "a value", .take = take_metadata};

void event_draft_clear(struct event_draft *draft)
{
    draft->view.event = (tally_event){.tags = draft->view.tags};
    arena_clear(&draft->arena);
}

void event_draft_free(struct event_draft *draft)
{
    arena_free(&draft->arena);
    buffer_free(&draft->decoded);
}

/* ---- Queries ---- */

static tally_status list_name(const char *what, struct query_draft *draft, name_vector *list,
                              const struct json_value *value, struct call *call)
{
    if (draft->arena.size > JSON_MAX_QUERY_BYTES) {
        return call_fail(call, TALLY_INVALID, "the names in a query exceed the limit of %zu MiB",
                         JSON_MAX_QUERY_BYTES / MIB);
    }
    const char *name = NULL;
    tally_status status = keep_name(what, value, &draft->arena, &name, call);
    vector_push(list, name);
    return list->failed ? call_no_memory(call) : status;
}

static tally_status take_item_type(void *target, const struct json_value *value, struct call *call)
{
    struct query_draft *draft = target;
    return list_name("type", draft, &draft->types, value, call);
}

static tally_status take_item_tag(void *target, const struct json_value *value, struct call *call)
{
    struct query_draft *draft = target;
    return list_name("tag", draft, &draft->tags, value, call);
}

static void open_item(void *target, struct json_place place)
{
    struct query_draft *draft = target;
    vector_clear(&draft->types);
    vector_clear(&draft->tags);
}

static tally_status take_item(void *target, const struct json_value *value, struct call *call)
{
    struct query_draft *draft = target;
    if (draft->query.item_count == TALLY_MAX_QUERY_ITEMS) {
        return call_fail(call, TALLY_INVALID, "a query has at most %d items",
                         TALLY_MAX_QUERY_ITEMS);
    }
    tally_query_item item = {
        .types = arena_copy(&draft->arena, draft->types.items, draft->types.count * sizeof(char *)),
        .type_count = draft->types.count,
        .tags = arena_copy(&draft->arena, draft->tags.items, draft->tags.count * sizeof(char *)),
        .tag_count = draft->tags.count,
    };
    vector_push(&draft->items, item);
    if (item.types == NULL || item.tags == NULL || draft->items.failed) {
        return call_no_memory(call);
    }
    draft->query = (tally_query){draft->items.items, draft->items.count};
    return TALLY_OK;
}

static void open_query(void *target, struct json_place place)
{
    struct query_draft *draft = target;
    draft->query = (tally_query){0};
    arena_clear(&draft->arena);
    vector_clear(&draft->items);
}

static const struct json_rule item_type = {JSON_STRING, "a string", .take = take_item_type};
static const struct json_rule item_tag = {JSON_STRING, "a string", .take = take_item_tag};
static const struct json_field each_item_type = {.rule = &item_type};
static const struct json_field each_item_tag = {.rule = &item_tag};
static const struct json_rule item_types = {JSON_ARRAY, "an array of strings", &each_item_type};
static const struct json_rule item_tags = {JSON_ARRAY, "an array of strings", &each_item_tag};
static const struct json_field item_fields[] = {{"types", &item_types}, {"tags", &item_tags}, {0}};

static const struct json_rule item = {JSON_OBJECT, "a query's item", item_fields, open_item,
                                      take_item};
static const struct json_field each_item = {.rule = &item};
static const struct json_rule items = {JSON_ARRAY, "an array of items", &each_item};
static const struct json_field query_fields[] = {{"items", &items, .required = true}, {0}};

const struct json_rule json_query = {JSON_OBJECT, "a query", query_fields, open_query};

void query_draft_free(struct query_draft *draft)
{
    arena_free(&draft->arena);
    vector_free(&draft->items);
    vector_free(&draft->types);
    vector_free(&draft->tags);
}

/* ---- Conditions ---- */

static void open_condition(void *target, struct json_place place)
{
    struct condition_draft *draft = target;
    draft->condition.after = 0;
    draft->whole = false;
}

static tally_status take_condition(void *target, const struct json_value *value, struct call *call)
{
    struct condition_draft *draft = target;
    draft->condition.query = draft->query.query;
    draft->whole = true;
    return TALLY_OK;
}

static const struct json_field condition_fields[] = {
    {"failIfEventsMatch", &json_query, offsetof(struct condition_draft, query), true},
    {"after", &json_unsigned, offsetof(struct condition_draft, condition.after)},
    {0},
};

const struct json_rule json_condition = {JSON_OBJECT, "a condition", condition_fields,
                                         open_condition, take_condition};
