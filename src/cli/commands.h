/* The tables of commands and options. The parser, --help, the man page and the completions all
 * follow them, so a new command is a row in commands.c and a function. */
#ifndef TALLY_CLI_COMMANDS_H
#define TALLY_CLI_COMMANDS_H

#include <tally/tally.h>

enum option_id {
    OPTION_STORE,
    OPTION_TIMEOUT_MS,
    OPTION_STATS,
    OPTION_HELP,
    OPTION_VERSION,
    OPTION_TYPE,
    OPTION_TAG,
    OPTION_DATA,
    OPTION_METADATA,
    OPTION_FAIL_IF,
    OPTION_AFTER,
    OPTION_KEY,
    OPTION_IGNORE_OWN_EVENTS,
    OPTION_QUERY,
    OPTION_BEFORE,
    OPTION_EVENTS,
    OPTION_BACKWARDS,
    OPTION_SINCE,
    OPTION_UNTIL,
    OPTION_COUNT_ONLY,
    OPTION_LIMIT,
    OPTION_NO_WAIT,
    OPTION_FORMAT,
    OPTION_FOLLOW,
    OPTION_CHECKPOINT,
    OPTION_EXEC,
    OPTION_UNTIL_CAUGHT_UP,
    OPTION_TIME_LEFT_MS,
    OPTION_LEASE_MS,
    OPTION_MAX_ATTEMPTS,
    OPTION_BY,
    OPTION_MIN,
    OPTION_MAX,
    OPTION_PREFIX,
    OPTION_FIELD,
    OPTION_UNTAG,
    OPTION_YES,
    OPTION_REBUILD_INDEX,
    OPTION_ACCEPT_LOSS,
    OPTION_APP_ROLE,
    OPTION_IAM_ARN,
    OPTION_DRY_RUN,
    OPTION_BASELINE,
    OPTION_LISTEN,
    OPTION_TOKENS,
    OPTION_REQUEST_LOG,
    OPTION_TOKEN_FILE,
    OPTION_READ_TOKEN_FILE,
    OPTION_TLS_CERT,
    OPTION_TLS_KEY,
    OPTION_MAX_BODY_BYTES,
    OPTION_MAX_CONNECTIONS,
    OPTION_IDLE_TIMEOUT_MS,
    OPTION_COUNT
};

#define OPTION_BIT(id) (UINT64_C(1) << (id))
_Static_assert(OPTION_COUNT <= 64, "a set of options is a uint64_t");

/* The defaults of tally serve, written so that its help can quote them. */
#define SERVE_ADDRESS "127.0.0.1:8470"
#define SERVE_MAX_BODY_BYTES 16777216
#define SERVE_MAX_CONNECTIONS 4096
#define SERVE_IDLE_TIMEOUT_MS 60000

enum value_kind {
    VALUE_NONE,
    VALUE_TEXT,
    VALUE_UNSIGNED,
    VALUE_SIGNED,
    VALUE_CHOICE,
    VALUE_FILE,
    VALUE_FOLDER
};

/* What follows an option, or a command. */
struct value_spec {
    enum value_kind kind;
    const char *shown;   /* in a synopsis */
    const char *choices; /* parted by blanks */
};

/* An option is spelled the same wherever it stands, so that it can come before its command. */
struct option_spec {
    const char *name; /* with its dashes */
    struct value_spec value;
};

/* What an option means to one command. */
struct option_use { /* NOLINT(clang-analyzer-optin.performance.Padding): ordered for reading */
    enum option_id id;
    const char *help;
    uint64_t needs; /* sets of OPTION_BIT */
    uint64_t excludes;
    bool repeats;
};

/* A term and what it means; in a list of examples, a command line and what it does. */
struct definition {
    const char *term;
    const char *meaning;
};

struct cli;
typedef tally_status command_fn(struct cli *cli);

#define COMMAND_MAX_OPERANDS 2

/* Each list ends with a row that has no help, term or name. */
struct command {
    const char *name; /* "counter next"; "" for the root, whose options every command takes */
    const char *summary;
    const char *description;
    struct value_spec operands;
    size_t least_operands;
    size_t most_operands;
    const struct option_use *options;
    const struct definition *examples;
    command_fn *run; /* NULL for a group of commands */
};

extern const struct option_spec option_specs[OPTION_COUNT];
extern const struct command commands[]; /* the root comes first */
extern const struct definition store_urls[];
extern const struct definition exit_statuses[];

#define ROOT_COMMAND (&commands[0])

/* The rest of the name of a command anywhere below `group`, or NULL. */
const char *command_below(const struct command *group, const struct command *command);

/* The last word of a command directly below `group`, or NULL. */
const char *command_word(const struct command *group, const struct command *command);

command_fn run_append;
command_fn run_check;
command_fn run_checkpoint_delete;
command_fn run_checkpoint_list;
command_fn run_checkpoint_reset;
command_fn run_checkpoint_skip;
command_fn run_checkpoint_wait;
command_fn run_completion;
command_fn run_counter_current;
command_fn run_counter_delete;
command_fn run_counter_list;
command_fn run_counter_next;
command_fn run_counter_reset;
command_fn run_erase;
command_fn run_export;
command_fn run_import;
command_fn run_init;
command_fn run_manual;
command_fn run_migrate;
command_fn run_read;
command_fn run_recover;
command_fn run_snapshot_clear;
command_fn run_serve;
command_fn run_stats;

#endif
