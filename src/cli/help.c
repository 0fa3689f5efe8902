#include "cli/help.h"

#include <stdio.h>

#define LINE_WIDTH 80
#define TERM_WIDTH 24

/* Fills lines with words, from the column `indent` that the line has reached. */
static void put_wrapped(struct buffer *out, const char *text, size_t indent)
{
    for (size_t column = indent; *text != '\0';) {
        size_t size = strcspn(text, " \n");
        if (column > indent && column + 1 + size > LINE_WIDTH) {
            buffer_printf(out, "\n%*s", (int)indent, "");
            column = indent;
        }
        buffer_printf(out, "%s%.*s", column > indent ? " " : "", (int)size, text);
        column += size + (column > indent);
        text += size;
        if (*text == '\n') {
            buffer_put_byte(out, '\n');
            column = indent;
        }
        text += *text != '\0';
    }
    buffer_put_byte(out, '\n');
}

static void put_entry(struct buffer *out, const char *term, const char *meaning, size_t width)
{
    buffer_printf(out, "  %-*s", (int)width, term);
    put_wrapped(out, meaning, 2 + width);
}

static void put_definitions(struct buffer *out, const char *title,
                            const struct definition *definitions, size_t width)
{
    buffer_printf(out, "\n%s:\n", title);
    for (const struct definition *definition = definitions; definition->term != NULL;
         definition++) {
        put_entry(out, definition->term, definition->meaning, width);
    }
}

static void put_commands(struct buffer *out, const struct command *group)
{
    buffer_put_text(out, "\nCommands:\n");
    for (const struct command *command = commands; command->name != NULL; command++) {
        if (command->run != NULL && command_below(group, command) != NULL) {
            put_entry(out, command_below(group, command), command->summary, TERM_WIDTH);
        }
    }
}

struct option_label help_option_label(const struct option_use *use)
{
    const struct option_spec *spec = &option_specs[use->id];
    bool valued = spec->value.kind != VALUE_NONE;
    struct option_label label;
    snprintf(label.text, sizeof label.text, "%s%s%s%s", spec->name, valued ? " " : "",
             valued ? spec->value.shown : "", use->repeats ? "..." : "");
    return label;
}

static void put_options(struct buffer *out, const char *title, const struct option_use *options)
{
    for (const struct option_use *use = options; use->help != NULL; use++) {
        if (use == options) {
            buffer_printf(out, "\n%s:\n", title);
        }
        put_entry(out, help_option_label(use).text, use->help, TERM_WIDTH);
    }
}

static void put_examples(struct buffer *out, const struct definition *examples)
{
    buffer_put_text(out, "\nExamples:\n");
    for (const struct definition *example = examples; example->term != NULL; example++) {
        buffer_printf(out, "%s  # %s\n  %s\n", example == examples ? "" : "\n", example->meaning,
                      example->term);
    }
}

void help_put_synopsis(struct buffer *out, const struct command *command)
{
    const char *operands = command->run == NULL ? "COMMAND" : command->operands.shown;
    buffer_printf(out, "tally%s%s%s%s [OPTION]...", command == ROOT_COMMAND ? "" : " ",
                  command->name, operands == NULL ? "" : " ", operands == NULL ? "" : operands);
}

void help_put(struct buffer *out, const struct command *command)
{
    buffer_put_text(out, "Usage: ");
    help_put_synopsis(out, command);
    buffer_put_text(out, "\n\n");
    put_wrapped(out, command->description, 0);
    if (command->run == NULL) {
        put_commands(out, command);
    }
    if (command != ROOT_COMMAND) {
        put_options(out, "Options", command->options);
    }
    put_options(out, "Options of every command", ROOT_COMMAND->options);
    if (command == ROOT_COMMAND) {
        put_definitions(out, "Stores", store_urls, TERM_WIDTH);
        put_definitions(out, "Exit status", exit_statuses, strlen("0  "));
    }
    put_examples(out, command->examples);
}
