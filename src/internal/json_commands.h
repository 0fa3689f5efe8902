/* Reads what an append is made of: events and commands, one after another or in arrays, of any
 * number and in bounded memory. Events that stand alone and follow one another make one command.
 * What a read prints is also taken: "position", "time" and its "head" are ignored. */
#ifndef TALLY_INTERNAL_JSON_COMMANDS_H
#define TALLY_INTERNAL_JSON_COMMANDS_H

#include "internal/held_events.h"
#include "json/drafts.h"

/* One clean event, and its part in the append. All of it is lent. */
struct json_step {
    const tally_event *event;
    bool starts_command;

    /* If it starts a command. */
    const tally_condition *condition; /* or NULL */
    uint64_t line;
};

/* Any status but TALLY_OK ends the reading. Input that proves bad may have given steps before. */
typedef tally_status json_step_fn(void *context, const struct json_step *step, struct call *call);

/* Feed and finish its parser. It must not move. */
struct json_commands {
    struct json_parser parser;

    /* Private. */
    json_step_fn *take;
    void *context;
    struct event_draft alone;  /* the object being read, if it proves to be an event */
    struct event_draft listed; /* an event within a command */
    struct condition_draft condition;
    struct held_events held;
    uint64_t line;
    bool command_started;
    bool has_new_event; /* the command lists one without a position, so no read printed it */
    bool after_lone_event;
};

void json_commands_init(struct json_commands *commands, json_step_fn *take, void *context);
void json_commands_free(struct json_commands *commands, struct call *call);

#endif
