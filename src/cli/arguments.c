#include "cli/arguments.h"

#include <ctype.h>
#include <stdio.h>

#include "base/text.h"

struct shown argument_shown(const char *argument)
{
    static const char *const secret_after[] = {"://", "password="};
    struct shown shown;
    size_t size = strnlen(argument, sizeof shown.text - sizeof "...");
    for (size_t i = 0; i < COUNT_OF(secret_after); i++) {
        const char *mark = strstr(argument, secret_after[i]);
        if (mark != NULL) {
            size = LESSER(size, (size_t)(mark - argument) + strlen(secret_after[i]));
        }
    }
    snprintf(shown.text, sizeof shown.text, "%.*s%s", (int)size, argument,
             argument[size] == '\0' ? "" : "...");
    return shown;
}

tally_status argument_to_unsigned(const char *what, const char *text, uint64_t *value,
                                  struct call *call)
{
    if (!text_to_u64(text, value)) {
        return call_fail(call, TALLY_INVALID,
                         "%s must be a whole number from 0 to 2^64 - 1, not \"%s\"", what,
                         argument_shown(text).text);
    }
    return TALLY_OK;
}

tally_status argument_to_signed(const char *what, const char *text, int64_t *value,
                                struct call *call)
{
    if (!text_to_i64(text + (text[0] == '+' && text[1] != '-'), value)) {
        return call_fail(call, TALLY_INVALID,
                         "%s must be a whole number from -2^63 to 2^63 - 1, not \"%s\"", what,
                         argument_shown(text).text);
    }
    return TALLY_OK;
}

static tally_status check_choice(const char *what, const char *choices, const char *text,
                                 struct call *call)
{
    for (const char *choice = choices; *choice != '\0'; choice += strspn(choice, " ")) {
        size_t size = strcspn(choice, " ");
        if (size == strlen(text) && memcmp(choice, text, size) == 0) {
            return TALLY_OK;
        }
        choice += size;
    }
    return call_fail(call, TALLY_INVALID, "%s cannot be \"%s\"; choose from: %s", what,
                     argument_shown(text).text, choices);
}

/* ---- Taking the words ---- */

static tally_status add_value(struct arguments *arguments, enum option_id id, const char *text,
                              size_t most, struct call *call)
{
    const struct option_spec *spec = &option_specs[id];
    struct option_values *values = &arguments->options[id];
    if (values->all == NULL) {
        values->all = arena_array(&arguments->arena, most, sizeof *values->all);
    }
    if (values->all == NULL) {
        return call_no_memory(call);
    }
    values->text = values->all[values->count++] = text;
    switch (spec->value.kind) {
    case VALUE_UNSIGNED:
        return argument_to_unsigned(spec->name, text, &values->number, call);
    case VALUE_SIGNED:
        return argument_to_signed(spec->name, text, &values->integer, call);
    case VALUE_CHOICE:
        return check_choice(spec->name, spec->value.choices, text, call);
    default:
        return TALLY_OK;
    }
}

static enum option_id find_option(const char *word)
{
    if (strcmp(word, "-h") == 0) {
        return OPTION_HELP;
    }
    size_t size = strcspn(word, "=");
    enum option_id id = 0;
    while (id < OPTION_COUNT && (strncmp(option_specs[id].name, word, size) != 0 ||
                                 option_specs[id].name[size] != '\0')) {
        id++;
    }
    return id;
}

/* Takes the option at argv[*at], and moves on to its value if that is the next word. */
static tally_status take_option(struct arguments *arguments, int argc, char **argv, int *at,
                                struct call *call)
{
    const char *word = argv[*at];
    enum option_id id = find_option(word);
    if (id == OPTION_COUNT) {
        return call_fail(call, TALLY_INVALID, "unknown option %.*s", (int)strcspn(word, "="),
                         argument_shown(word).text);
    }
    const struct option_spec *spec = &option_specs[id];
    const char *equals = strchr(word, '=');
    arguments->given |= OPTION_BIT(id);
    if (spec->value.kind == VALUE_NONE) {
        return equals == NULL ? TALLY_OK
                              : call_fail(call, TALLY_INVALID, "%s takes no value", spec->name);
    }
    /* An unset shell variable must not make one option the value of another. */
    if (equals == NULL && (*at + 1 == argc || (strncmp(argv[*at + 1], "--", 2) == 0 &&
                                               find_option(argv[*at + 1]) != OPTION_COUNT))) {
        return call_fail(call, TALLY_INVALID, "%s needs a value: %s", spec->name,
                         spec->value.shown);
    }
    return add_value(arguments, id, equals != NULL ? equals + 1 : argv[++*at], (size_t)argc, call);
}

static tally_status take_command_word(struct arguments *arguments, const char *word,
                                      struct call *call)
{
    const struct command *group = arguments->command;
    if (group == ROOT_COMMAND && strcmp(word, "help") == 0) {
        arguments->given |= OPTION_BIT(OPTION_HELP);
        return TALLY_OK;
    }
    for (const struct command *command = commands; command->name != NULL; command++) {
        const char *last = command_word(group, command);
        if (last != NULL && strcmp(last, word) == 0) {
            arguments->command = command;
            return TALLY_OK;
        }
    }
    return call_fail(call, TALLY_INVALID, "unknown command \"%s%s%s\"", group->name,
                     group == ROOT_COMMAND ? "" : " ", argument_shown(word).text);
}

static tally_status take_word(struct arguments *arguments, const char *word, struct call *call)
{
    const struct command *command = arguments->command;
    if (command->run == NULL) {
        return take_command_word(arguments, word, call);
    }
    if (arguments->operand_count == command->most_operands) {
        return call_fail(call, TALLY_INVALID, "unexpected argument \"%s\"",
                         argument_shown(word).text);
    }
    assert(arguments->operand_count < COMMAND_MAX_OPERANDS);
    arguments->operands[arguments->operand_count++] = word;
    if (command->operands.kind == VALUE_CHOICE) {
        return check_choice(command->operands.shown, command->operands.choices, word, call);
    }
    return TALLY_OK;
}

/* "-" stands for standard input, and "-5" is a number. */
static bool is_option(const char *word)
{
    return word[0] == '-' && word[1] != '\0' && !isdigit((unsigned char)word[1]);
}

/* ---- Checking the whole ---- */

static const char *first_name(uint64_t options)
{
    return option_specs[__builtin_ctzll(options)].name;
}

static tally_status check_use(const struct arguments *arguments, const struct option_use *use,
                              struct call *call)
{
    const char *name = option_specs[use->id].name;
    if (!arguments_have(arguments, use->id)) {
        return TALLY_OK;
    }
    if (arguments->options[use->id].count > 1 && !use->repeats) {
        return call_fail(call, TALLY_INVALID, "%s is given more than once", name);
    }
    if ((use->needs & ~arguments->given) != 0) {
        return call_fail(call, TALLY_INVALID, "%s needs %s", name,
                         first_name(use->needs & ~arguments->given));
    }
    if ((use->excludes & arguments->given) != 0) {
        return call_fail(call, TALLY_INVALID, "%s cannot be combined with %s", name,
                         first_name(use->excludes & arguments->given));
    }
    return TALLY_OK;
}

static tally_status check_options(const struct arguments *arguments, struct call *call)
{
    const struct command *owners[] = {ROOT_COMMAND, arguments->command};
    uint64_t foreign = arguments->given;
    for (size_t i = 0; i < COUNT_OF(owners); i++) {
        for (const struct option_use *use = owners[i]->options; use->help != NULL; use++) {
            if (check_use(arguments, use, call) != TALLY_OK) {
                return TALLY_INVALID;
            }
            foreign &= ~OPTION_BIT(use->id);
        }
    }
    if (foreign != 0) {
        return call_fail(call, TALLY_INVALID, "%s is not an option of %s", first_name(foreign),
                         arguments->command->name);
    }
    return TALLY_OK;
}

static tally_status check_whole(const struct arguments *arguments, struct call *call)
{
    const struct command *command = arguments->command;
    if (arguments_have(arguments, OPTION_HELP) || arguments_have(arguments, OPTION_VERSION)) {
        return TALLY_OK;
    }
    if (command->run == NULL) {
        return call_fail(call, TALLY_INVALID, "a command is missing");
    }
    if (arguments->operand_count < command->least_operands) {
        return call_fail(call, TALLY_INVALID, "%s needs %s", command->name,
                         command->operands.shown);
    }
    return check_options(arguments, call);
}

tally_status arguments_parse(struct arguments *arguments, int argc, char **argv, struct call *call)
{
    arguments->command = ROOT_COMMAND;
    bool options_ended = false;
    tally_status status = TALLY_OK;
    for (int at = 1; status == TALLY_OK && at < argc; at++) {
        if (options_ended || !is_option(argv[at])) {
            status = take_word(arguments, argv[at], call);
        } else if (strcmp(argv[at], "--") == 0) {
            options_ended = true;
        } else {
            status = take_option(arguments, argc, argv, &at, call);
        }
    }
    return status == TALLY_OK ? check_whole(arguments, call) : status;
}
