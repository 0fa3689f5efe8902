#include "server/parameters.h"

#include <microhttpd.h>

#include "base/text.h"

static const struct {
    const char *name;
    enum { NAMES, TEXT, NUMBER, FLAG } kind;
} specs[PARAMETER_COUNT] = {
    [PARAMETER_TYPE] = {"type", NAMES},
    [PARAMETER_TAG] = {"tag", NAMES},
    [PARAMETER_QUERY] = {"query", TEXT},
    [PARAMETER_OPTIONS] = {"options", TEXT},
    [PARAMETER_AFTER] = {"after", NUMBER},
    [PARAMETER_BEFORE] = {"before", NUMBER},
    [PARAMETER_SINCE] = {"since", TEXT},
    [PARAMETER_UNTIL] = {"until", TEXT},
    [PARAMETER_LIMIT] = {"limit", NUMBER},
    [PARAMETER_POSITION] = {"position", NUMBER},
    [PARAMETER_TIMEOUT_MS] = {"timeout_ms", NUMBER},
    [PARAMETER_BACKWARDS] = {"backwards", FLAG},
    [PARAMETER_NO_WAIT] = {"no_wait", FLAG},
    [PARAMETER_IGNORE_OWN_EVENTS] = {"ignore_own_events", FLAG},
    [PARAMETER_PREFIX] = {"prefix", TEXT},
    [PARAMETER_START_AFTER] = {"start_after", TEXT},
};

struct taking {
    struct parameters *parameters;
    struct MHD_Connection *connection;
    uint32_t allowed;
    struct arena *arena;
    struct call *call;
    tally_status status;
};

tally_status parameters_unescape(const char *what, struct slice escaped, const char **text,
                                 struct arena *arena, struct call *call)
{
    char *copy = arena_text(arena, escaped.bytes, escaped.size);
    *text = copy;
    if (copy == NULL) {
        return call_no_memory(call);
    }
    size_t size = MHD_http_unescape(copy);
    if (size != strlen(copy)) {
        return call_fail(call, TALLY_INVALID, "the %s has a control character", what);
    }
    return TALLY_OK;
}

static tally_status add_name(struct taking *taking, struct parameter_values *values,
                             const char *text)
{
    if (values->count == 0) {
        int most =
            MHD_get_connection_values_n(taking->connection, MHD_GET_ARGUMENT_KIND, NULL, NULL);
        values->all = arena_array(taking->arena, (size_t)most, sizeof *values->all);
    }
    if (values->all == NULL) {
        return call_no_memory(taking->call);
    }
    values->all[values->count++] = text;
    return TALLY_OK;
}

static tally_status set_value(enum parameter id, struct parameter_values *values, const char *text,
                              struct call *call)
{
    const char *name = specs[id].name;
    if (values->count++ > 0) {
        return call_fail(call, TALLY_INVALID, "the parameter \"%s\" is repeated", name);
    }
    if (specs[id].kind == TEXT) {
        values->text = text;
        return TALLY_OK;
    }
    if (specs[id].kind == NUMBER) {
        return text_to_u64(text, &values->number)
                   ? TALLY_OK
                   : call_fail(call, TALLY_INVALID,
                               "\"%s\" must be a whole number from 0 to 2^64 - 1, not \"%.64s\"",
                               name, text);
    }
    values->number = strcmp(text, "true") == 0;
    return values->number == 1 || strcmp(text, "false") == 0
               ? TALLY_OK
               : call_fail(call, TALLY_INVALID, "\"%s\" must be true or false, not \"%.64s\"", name,
                           text);
}

static tally_status refuse_unknown(uint32_t allowed, const char *name, struct call *call)
{
    call_fail(call, TALLY_INVALID, "unknown parameter \"%.64s\"; this route takes%s", name,
              allowed == 0 ? " none" : ":");
    for (enum parameter id = 0; id < PARAMETER_COUNT; id++) {
        if ((allowed & PARAMETER_BIT(id)) != 0) {
            call_fail(call, TALLY_INVALID, "%s %s", call->message, specs[id].name);
        }
    }
    return TALLY_INVALID;
}

static tally_status take_parameter(struct taking *taking, const char *name, struct slice value)
{
    enum parameter id = 0;
    while (id < PARAMETER_COUNT && strcmp(specs[id].name, name) != 0) {
        id++;
    }
    if ((taking->allowed & PARAMETER_BIT(id)) == 0) {
        return refuse_unknown(taking->allowed, name, taking->call);
    }
    const char *text = NULL;
    tally_status status = parameters_unescape(name, value, &text, taking->arena, taking->call);
    if (status != TALLY_OK) {
        return status;
    }
    taking->parameters->size += strlen(name) + strlen(text);
    struct parameter_values *values = &taking->parameters->of[id];
    return specs[id].kind == NAMES ? add_name(taking, values, text)
                                   : set_value(id, values, text, taking->call);
}

static enum MHD_Result visit(void *context, enum MHD_ValueKind kind, const char *name,
                             size_t name_size, const char *value, size_t size)
{
    struct taking *taking = context;
    if (name_size > 0 || size > 0) { /* "a=1&&b=2" has an empty one */
        taking->status = take_parameter(taking, name, (struct slice){(const uint8_t *)value, size});
    }
    return taking->status == TALLY_OK ? MHD_YES : MHD_NO;
}

tally_status parameters_take(struct parameters *parameters, struct MHD_Connection *connection,
                             uint32_t allowed, struct arena *arena, struct call *call)
{
    struct taking taking = {.parameters = parameters,
                            .connection = connection,
                            .allowed = allowed,
                            .arena = arena,
                            .call = call};
    MHD_get_connection_values_n(connection, MHD_GET_ARGUMENT_KIND, visit, &taking);
    return taking.status;
}

/* To the library 0 means no bound and no limit; here it means what it says. */
tally_read_options parameters_read_options(const struct parameters *parameters)
{
    const struct parameter_values *given = parameters->of;
    const struct parameter_values *before = &given[PARAMETER_BEFORE];
    const struct parameter_values *limit = &given[PARAMETER_LIMIT];
    return TALLY_READ_OPTIONS(.after = given[PARAMETER_AFTER].number,
                              .before = before->count > 0 ? GREATER(before->number, 1) : 0,
                              .limit = limit->number,
                              .head_only = limit->count > 0 && limit->number == 0,
                              .backwards = given[PARAMETER_BACKWARDS].number != 0,
                              .no_wait = given[PARAMETER_NO_WAIT].number != 0,
                              .since = given[PARAMETER_SINCE].text,
                              .until = given[PARAMETER_UNTIL].text);
}

tally_status parameters_query(const struct parameters *parameters, struct query_draft *draft,
                              struct call *call)
{
    const struct parameter_values *query = &parameters->of[PARAMETER_QUERY];
    const struct parameter_values *types = &parameters->of[PARAMETER_TYPE];
    const struct parameter_values *tags = &parameters->of[PARAMETER_TAG];
    if (query->count > 0 && types->count + tags->count > 0) {
        return call_fail(call, TALLY_INVALID, "give \"query\", or \"type\" and \"tag\", not both");
    }
    if (query->count > 0) {
        tally_status status = json_parse(slice_of_text(query->text), &json_query, draft, call);
        return call_wrap(call, status, "query");
    }
    tally_query_item item = {.types = types->all,
                             .type_count = types->count,
                             .tags = tags->all,
                             .tag_count = tags->count};
    draft->query = (tally_query){arena_copy(&draft->arena, &item, sizeof item), 1};
    return draft->query.items == NULL ? call_no_memory(call) : TALLY_OK;
}
