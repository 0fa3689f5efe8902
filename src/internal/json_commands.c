#include "internal/json_commands.h"

/* Bits of `present`, which follow the tables of fields below. */
enum { LISTED_POSITION = 1, ENTRY_HEAD = 4, COMMAND_FIELDS = 1 | 2 | ENTRY_HEAD };

static tally_status give_listed(void *context, const tally_event *event, struct call *call)
{
    struct json_commands *commands = context;
    struct json_step step = {
        .event = event,
        .starts_command = !commands->command_started,
        .condition = commands->condition.whole ? &commands->condition.condition : NULL,
        .line = commands->line,
    };
    commands->command_started = true;
    commands->after_lone_event = false;
    return commands->take(commands->context, &step, call);
}

static void open_listed(void *target, struct json_place place)
{
    struct json_commands *commands = target;
    event_draft_clear(&commands->listed);
}

static tally_status take_listed(void *target, const struct json_value *value, struct call *call)
{
    struct json_commands *commands = target;
    const tally_event *event = &commands->listed.view.event;
    commands->has_new_event |= (value->present & LISTED_POSITION) == 0;
    return commands->condition.whole ? give_listed(commands, event, call)
                                     : held_add(&commands->held, event, call);
}

static const struct json_field listed_fields[] = {
    {"position", &json_ignored},
    JSON_EVENT_FIELDS(offsetof(struct json_commands, listed), true),
    {"time", &json_ignored},
    {"erased", &json_ignored},
    {0},
};
static const struct json_rule listed = {JSON_OBJECT, "an event", listed_fields, open_listed,
                                        take_listed};
static const struct json_field each_listed = {.rule = &listed};
static const struct json_rule listing = {JSON_ARRAY, "an array of events", &each_listed};

/* An entry is an event or a command. Only its fields tell which; a command's come first here. */
static const struct json_field entry_fields[] = {
    {"events", &listing},
    {"condition", &json_condition, offsetof(struct json_commands, condition)},
    {"head", &json_ignored},
    JSON_EVENT_FIELDS(offsetof(struct json_commands, alone), false),
    {"position", &json_ignored},
    {"time", &json_ignored},
    {"erased", &json_ignored},
    {0},
};

static const char *first_name(uint32_t fields)
{
    return entry_fields[__builtin_ctz(fields)].name;
}

static void open_entry(void *target, struct json_place place)
{
    struct json_commands *commands = target;
    event_draft_clear(&commands->alone);
    commands->condition.whole = false;
    commands->command_started = false;
    commands->has_new_event = false;
    commands->line = place.line;
}

static tally_status end_command(struct json_commands *commands, uint32_t present, struct call *call)
{
    uint32_t foreign = present & ~(uint32_t)COMMAND_FIELDS;
    if (foreign != 0) {
        return call_fail(call, TALLY_INVALID,
                         "the field \"%s\" belongs to an event and \"%s\" to a command; a command "
                         "is {\"events\": [EVENT, ...], \"condition\": CONDITION}",
                         first_name(foreign), first_name(present));
    }
    if ((present & ENTRY_HEAD) != 0 && commands->has_new_event) {
        return call_fail(call, TALLY_INVALID,
                         "the field \"head\" guards nothing; give it as \"after\" in a command's "
                         "\"condition\"");
    }
    tally_status status = held_release(&commands->held, give_listed, commands, call);
    if (status == TALLY_OK && !commands->command_started) {
        return call_fail(call, TALLY_INVALID, "a command needs at least one event in \"events\"");
    }
    return status;
}

static tally_status take_entry(void *target, const struct json_value *value, struct call *call)
{
    struct json_commands *commands = target;
    if ((value->present & COMMAND_FIELDS) != 0) {
        return end_command(commands, value->present, call);
    }
    if (commands->alone.view.event.type == NULL) {
        return call_fail(call, TALLY_INVALID, "an event needs the field \"type\"");
    }
    struct json_step step = {.event = &commands->alone.view.event,
                             .starts_command = !commands->after_lone_event,
                             .line = commands->line};
    commands->after_lone_event = true;
    return commands->take(commands->context, &step, call);
}

static const struct json_rule entry = {JSON_OBJECT, "an event or a command", entry_fields,
                                       open_entry, take_entry};
static const struct json_field each_entry = {.rule = &entry};
static const struct json_rule entries = {JSON_ARRAY, "an event, a command or an array of them",
                                         &each_entry, .otherwise = &entry};

void json_commands_init(struct json_commands *commands, json_step_fn *take, void *context)
{
    *commands = (struct json_commands){.take = take, .context = context};
    json_parser_init(&commands->parser, &entries, commands);
}

void json_commands_free(struct json_commands *commands, struct call *call)
{
    json_parser_free(&commands->parser);
    event_draft_free(&commands->alone);
    event_draft_free(&commands->listed);
    query_draft_free(&commands->condition.query);
    held_free(&commands->held, call);
}
