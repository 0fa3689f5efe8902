/* POST /v1/erase */
#include "server/dispatch.h"
#include "server/reply.h"
#include "server/routes/handlers.h"
#include "json/drafts.h"
#include "json/writer.h"

/* It keeps one more than the limit, for the library to refuse. */
struct name_list {
    const char *names[TALLY_MAX_ERASED_NAMES + 1];
    size_t count;
    struct arena arena;
};

struct erasure_draft {
    struct query_draft query;
    struct name_list fields;
    struct name_list untag;
    bool yes;
};

static tally_status take_name(void *target, const struct json_value *value, struct call *call)
{
    struct name_list *list = target;
    if (list->count == COUNT_OF(list->names)) {
        return TALLY_OK;
    }
    list->names[list->count] = arena_text(&list->arena, value->text, value->size);
    return list->names[list->count++] == NULL ? call_no_memory(call) : TALLY_OK;
}

/* Leaving a list out erases more than any list does, so an empty one is taken for a mistake. */
static tally_status require_some(void *target, const struct json_value *value, struct call *call)
{
    return ((const struct name_list *)target)->count > 0
               ? TALLY_OK
               : call_fail(call, TALLY_INVALID, "\"%s\" is empty; name some, or leave it out",
                           value->name);
}

static const struct json_rule name_rule = {
    .kind = JSON_STRING, .noun = "a string", .take = take_name};
static const struct json_field each_name = {.rule = &name_rule};
static const struct json_rule names_rule = {
    .kind = JSON_ARRAY, .noun = "an array of strings", .fields = &each_name, .take = require_some};
static const struct json_field erasure_fields[] = {
    {"query", &json_query, offsetof(struct erasure_draft, query), .required = true},
    {"fields", &names_rule, offsetof(struct erasure_draft, fields)},
    {"untag", &names_rule, offsetof(struct erasure_draft, untag)},
    {"yes", &json_flag, offsetof(struct erasure_draft, yes)},
    {0},
};
static const struct json_rule erasure_rule = {
    .kind = JSON_OBJECT, .noun = "an erasure", .fields = erasure_fields};

static enum work_result erase(struct exchange *exchange)
{
    struct erasure_draft draft = {0};
    tally_erasure_report report = {0};
    tally_status status =
        json_parse(exchange_body(exchange), &erasure_rule, &draft, &exchange->own);
    if (status == TALLY_OK) {
        tally_erasure erasure =
            TALLY_ERASURE(.query = draft.query.query, .fields = draft.fields.names,
                          .field_count = draft.fields.count, .untag = draft.untag.names,
                          .untag_count = draft.untag.count, .yes = draft.yes);
        status = tally_erase(exchange->server->store, &erasure, &report, &exchange->library);
    }
    query_draft_free(&draft.query);
    arena_free(&draft.fields.arena);
    arena_free(&draft.untag.arena);
    json_put_erasure_report(&exchange->reply.text, &report);
    reply_result(exchange, status);
    return WORK_DONE;
}

void handle_erase(struct exchange *exchange)
{
    dispatch_work(exchange, POOL_ERASURES, erase);
}
