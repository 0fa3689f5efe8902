/* tally completion: scripts for bash, zsh and fish, from the tables of commands.h.
 *
 * Each script first works out the command so far, such as "counter next", by adding up the words
 * that name one and stepping over the values of options. Then it offers what that command takes. */
#include "cli/cli.h"

/* In a way that all three shells read. */
static void put_quoted(struct buffer *out, const char *text)
{
    buffer_put_byte(out, '\'');
    for (; *text != '\0'; text++) {
        buffer_printf(out, *text == '\'' ? "'\\%c'" : "%c", *text);
    }
    buffer_put_byte(out, '\'');
}

static void put_valued_options(struct buffer *out, const char *separator)
{
    const char *before = "";
    for (size_t id = 0; id < OPTION_COUNT; id++) {
        if (option_specs[id].value.kind != VALUE_NONE) {
            buffer_printf(out, "%s%s", before, option_specs[id].name);
            before = separator;
        }
    }
}

static void put_command_names(struct buffer *out, const char *separator)
{
    for (const struct command *command = ROOT_COMMAND + 1; command->name != NULL; command++) {
        buffer_printf(out, "%s'%s'", command == ROOT_COMMAND + 1 ? "" : separator, command->name);
    }
}

/* ---- bash and zsh, whose scripts differ only in how they offer things ---- */

struct shell {
    const char *opening; /* sets $before to the earlier words, $current and $previous */
    const char *files;
    const char *folders;
    const char *choices; /* offers the array $choices */
    const char *closing;
    bool describes; /* a choice is "word:meaning" */
};

static const struct shell bash = {
    .opening = "# Completions for tally(1), as `tally completion bash` prints them.\n"
               "_tally() {\n"
               "    local current=$2 previous=$3\n"
               "    local -a before=(\"${COMP_WORDS[@]:1:COMP_CWORD-1}\")\n",
    .files = "compopt -o default 2>/dev/null",
    .folders = "compopt -o dirnames 2>/dev/null",
    .choices = "mapfile -t COMPREPLY < <(compgen -W \"${choices[*]}\" -- \"$current\")",
    .closing = "complete -F _tally tally\n",
};

static const struct shell zsh = {
    .opening = "#compdef tally\n"
               "# Completions for tally(1), as `tally completion zsh` prints them.\n"
               "_tally() {\n"
               "    local current=$PREFIX previous=${words[CURRENT-1]}\n"
               "    local -a before=(\"${(@)words[2,CURRENT-1]}\")\n",
    .files = "_files",
    .folders = "_files -/",
    .choices = "_describe tally choices",
    .closing = "if [[ ${funcstack[1]} == _tally ]]; then _tally \"$@\"; else compdef _tally tally; "
               "fi\n",
    .describes = true,
};

static void put_choice(struct buffer *out, const struct shell *shell, const char *word,
                       const char *meaning)
{
    buffer_printf(out, " %s", word);
    if (shell->describes) {
        buffer_put_byte(out, ':');
        put_quoted(out, meaning);
    }
}

static void put_value_case(struct buffer *out, const struct shell *shell, const char *pattern,
                           const struct value_spec *value)
{
    if (value->kind == VALUE_CHOICE) {
        buffer_printf(out, "        '%s') choices=(%s) ;;\n", pattern, value->choices);
    } else if (value->kind == VALUE_FILE || value->kind == VALUE_FOLDER) {
        buffer_printf(out, "        '%s') %s; return ;;\n", pattern,
                      value->kind == VALUE_FILE ? shell->files : shell->folders);
    }
}

static void put_option_choices(struct buffer *out, const struct shell *shell,
                               const struct command *command)
{
    for (const struct option_use *use = command->options; use->help != NULL; use++) {
        put_choice(out, shell, option_specs[use->id].name, use->help);
    }
}

static void put_option_cases(struct buffer *out, const struct shell *shell)
{
    buffer_put_text(out, "        case $command in\n");
    for (const struct command *command = ROOT_COMMAND + 1; command->name != NULL; command++) {
        if (command->options[0].help != NULL) {
            buffer_printf(out, "        '%s') choices=(", command->name);
            put_option_choices(out, shell, command);
            buffer_put_text(out, " ) ;;\n");
        }
    }
    buffer_put_text(out, "        esac\n        choices+=(");
    put_option_choices(out, shell, ROOT_COMMAND);
    buffer_put_text(out, " )\n");
}

static void put_word_case(struct buffer *out, const struct shell *shell,
                          const struct command *group)
{
    if (group->run != NULL) {
        put_value_case(out, shell, group->name, &group->operands);
        return;
    }
    buffer_printf(out, "        '%s') choices=(", group->name);
    for (const struct command *command = commands; command->name != NULL; command++) {
        if (command_word(group, command) != NULL) {
            put_choice(out, shell, command_word(group, command), command->summary);
        }
    }
    buffer_put_text(out, " ) ;;\n");
}

static void put_command_search(struct buffer *out)
{
    buffer_put_text(out, "    local command='' in_value='' word\n"
                         "    local -a choices=()\n"
                         "    for word in \"${before[@]}\"; do\n"
                         "        if [[ -n $in_value ]]; then in_value=''; continue; fi\n"
                         "        case $word in ");
    put_valued_options(out, "|");
    buffer_put_text(out, ") in_value=yes ;; esac\n"
                         "        word=${command:+$command }$word\n"
                         "        case $word in ");
    put_command_names(out, "|");
    buffer_put_text(out, ") command=$word ;; esac\n    done\n");
}

static void put_script(struct buffer *out, const struct shell *shell)
{
    buffer_put_text(out, shell->opening);
    put_command_search(out);
    buffer_put_text(out, "    if [[ -n $in_value ]]; then\n        case $previous in\n");
    for (size_t id = 0; id < OPTION_COUNT; id++) {
        put_value_case(out, shell, option_specs[id].name, &option_specs[id].value);
    }
    buffer_put_text(out, "        esac\n    elif [[ $current == -* ]]; then\n");
    put_option_cases(out, shell);
    buffer_put_text(out, "    else\n        case $command in\n");
    for (const struct command *command = commands; command->name != NULL; command++) {
        put_word_case(out, shell, command);
    }
    buffer_printf(out, "        esac\n    fi\n    %s\n}\n%s", shell->choices, shell->closing);
}

/* ---- fish ---- */

static void start_fish_rule(struct buffer *out, const struct command *command)
{
    buffer_printf(out, "complete -c tally -n '__tally_is \"%s\"'", command->name);
}

static void end_fish_rule(struct buffer *out, const struct value_spec *value, const char *meaning)
{
    if (value->kind == VALUE_CHOICE) {
        buffer_printf(out, " -f -a '%s'", value->choices);
    } else if (value->kind == VALUE_FOLDER) {
        buffer_put_text(out, " -f -a '(__fish_complete_directories)'");
    } else {
        buffer_put_text(out, value->kind == VALUE_FILE ? " -F" : " -f");
    }
    buffer_put_text(out, " -d ");
    put_quoted(out, meaning);
    buffer_put_byte(out, '\n');
}

static void put_fish_rules(struct buffer *out, const struct command *group)
{
    for (const struct option_use *use = group->options; use->help != NULL; use++) {
        const struct option_spec *spec = &option_specs[use->id];
        if (group == ROOT_COMMAND) {
            buffer_put_text(out, "complete -c tally");
        } else {
            start_fish_rule(out, group);
        }
        buffer_printf(out, " -l %s%s", spec->name + strlen("--"),
                      spec->value.kind == VALUE_NONE ? "" : " -r");
        end_fish_rule(out, &spec->value, use->help);
    }
    for (const struct command *command = commands; command->name != NULL; command++) {
        struct value_spec word = {VALUE_CHOICE, .choices = command_word(group, command)};
        if (word.choices != NULL) {
            start_fish_rule(out, group);
            end_fish_rule(out, &word, command->summary);
        }
    }
    if (group->most_operands > 0) {
        start_fish_rule(out, group);
        end_fish_rule(out, &group->operands, group->operands.shown);
    }
}

static void put_fish_script(struct buffer *out)
{
    buffer_put_text(out, "# Completions for tally(1), as `tally completion fish` prints them.\n"
                         "function __tally_is\n"
                         "    set -l command ''\n"
                         "    set -l in_value no\n"
                         "    for word in (commandline -opc)[2..]\n"
                         "        set -l longer (string trim -- \"$command $word\")\n"
                         "        if test $in_value = yes\n"
                         "            set in_value no\n"
                         "        else if contains -- $word ");
    put_valued_options(out, " ");
    buffer_put_text(out, "\n            set in_value yes\n"
                         "        else if contains -- \"$longer\" ");
    put_command_names(out, " ");
    buffer_put_text(out, "\n            set command $longer\n"
                         "        end\n"
                         "    end\n"
                         "    test \"$command\" = \"$argv[1]\"\n"
                         "end\n"
                         "complete -c tally -f\n");
    for (const struct command *command = commands; command->name != NULL; command++) {
        put_fish_rules(out, command);
    }
}

tally_status run_completion(struct cli *cli)
{
    const char *shell = cli->arguments.operands[0];
    if (strcmp(shell, "fish") == 0) {
        put_fish_script(&cli->output.text);
    } else {
        put_script(&cli->output.text, strcmp(shell, "zsh") == 0 ? &zsh : &bash);
    }
    return TALLY_OK;
}
