/* tally manual: the man page, from the tables of commands.h. */
#include "cli/cli.h"
#include "cli/help.h"

/* Text as roff takes it literally. A blank line starts a paragraph, and any other breaks a line. */
static void put_text(struct buffer *out, const char *text)
{
    for (; *text != '\0'; text++) {
        const char *plain = strchr("\\-'\"", *text);
        if (plain != NULL) {
            static const char *const escapes[] = {
                ['\\'] = "\\e", ['-'] = "\\-", ['\''] = "\\(aq", ['"'] = "\\(dq"};
            buffer_put_text(out, escapes[(uint8_t)*plain]);
        } else if (*text == '\n') {
            buffer_put_text(out, text[1] == '\n' ? "\n.PP\n" : "\n.br\n");
            text += text[1] == '\n';
        } else {
            buffer_put(out, text, 1);
        }
    }
    buffer_put_byte(out, '\n');
}

static void put_entry(struct buffer *out, const char *term, const char *meaning)
{
    buffer_put_text(out, ".TP\n.B ");
    put_text(out, term);
    put_text(out, meaning);
}

static void put_options(struct buffer *out, const struct command *command)
{
    for (const struct option_use *use = command->options; use->help != NULL; use++) {
        put_entry(out, help_option_label(use).text, use->help);
    }
}

static void put_definitions(struct buffer *out, const char *title,
                            const struct definition *definitions)
{
    buffer_printf(out, ".SH %s\n", title);
    for (const struct definition *definition = definitions; definition->term != NULL;
         definition++) {
        put_entry(out, definition->term, definition->meaning);
    }
}

static void put_examples(struct buffer *out, const struct command *command)
{
    for (const struct definition *example = command->examples; example->term != NULL; example++) {
        buffer_put_text(out, ".PP\n.RS 4\n.EX\n# ");
        put_text(out, example->meaning);
        put_text(out, example->term);
        buffer_put_text(out, ".EE\n.RE\n");
    }
}

static void put_synopsis(struct buffer *out, const char *request, const struct command *command)
{
    struct buffer synopsis = {0};
    help_put_synopsis(&synopsis, command);
    const char *text = buffer_text(&synopsis);
    out->failed |= text == NULL;
    buffer_printf(out, "%s ", request);
    put_text(out, text == NULL ? "" : text);
    buffer_free(&synopsis);
}

tally_status run_manual(struct cli *cli)
{
    struct buffer *out = &cli->output.text;
    buffer_printf(out, ".TH TALLY 1 \"\" \"Tally %s\"\n.nh\n.ad l\n", tally_version());
    buffer_printf(out, ".SH NAME\ntally \\- %s\n.SH SYNOPSIS\n", ROOT_COMMAND->summary);
    put_synopsis(out, ".B", ROOT_COMMAND);
    buffer_put_text(out, ".SH DESCRIPTION\n");
    put_text(out, ROOT_COMMAND->description);
    buffer_put_text(out, ".SH OPTIONS\n");
    put_options(out, ROOT_COMMAND);

    buffer_put_text(out, ".SH COMMANDS\n");
    for (const struct command *command = ROOT_COMMAND + 1; command->name != NULL; command++) {
        put_synopsis(out, ".SS", command);
        put_text(out, command->description);
        put_options(out, command);
        if (command->run != NULL) {
            put_examples(out, command);
        }
    }
    put_definitions(out, "STORES", store_urls);
    put_definitions(out, "EXIT STATUS", exit_statuses);
    return TALLY_OK;
}
