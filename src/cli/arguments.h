/* The command line, taken apart and checked against the tables of commands.h. */
#ifndef TALLY_CLI_ARGUMENTS_H
#define TALLY_CLI_ARGUMENTS_H

#include "base/arena.h"
#include "base/call.h"
#include "cli/commands.h"

/* All zero for an option that was not given. */
struct option_values {
    size_t count;
    const char **all;
    const char *text; /* the last */
    uint64_t number;  /* of VALUE_UNSIGNED */
    int64_t integer;  /* of VALUE_SIGNED */
};

/* Starts zeroed, and borrows from argv. */
struct arguments {
    const struct command *command; /* as far as it was named, also after a failure */
    const char *operands[COMMAND_MAX_OPERANDS];
    size_t operand_count;
    struct option_values options[OPTION_COUNT];
    uint64_t given; /* a set of OPTION_BIT */
    struct arena arena;
};

/* With --help or --version, the command need not be whole. */
tally_status arguments_parse(struct arguments *arguments, int argc, char **argv, struct call *call);

static inline bool arguments_have(const struct arguments *arguments, enum option_id id)
{
    return (arguments->given & OPTION_BIT(id)) != 0;
}

/* Read a number. `what` names it in the message. */
tally_status argument_to_unsigned(const char *what, const char *text, uint64_t *value,
                                  struct call *call);
tally_status argument_to_signed(const char *what, const char *text, int64_t *value,
                                struct call *call);

/* An argument as a message may quote it: a store's URL in the wrong place may hold a password. */
struct shown {
    char text[256];
};

struct shown argument_shown(const char *argument);

#endif
