#include "cli/commands.h"

#include <string.h>

#define QUOTED(text) #text
#define BY_DEFAULT(number) "; by default " QUOTED(number)

const struct option_spec option_specs[OPTION_COUNT] = {
    [OPTION_STORE] = {"--store", {VALUE_FILE, "URL"}},
    [OPTION_TIMEOUT_MS] = {"--timeout-ms", {VALUE_UNSIGNED, "N"}},
    [OPTION_STATS] = {"--stats"},
    [OPTION_HELP] = {"--help"},
    [OPTION_VERSION] = {"--version"},
    [OPTION_TYPE] = {"--type", {VALUE_TEXT, "TYPE"}},
    [OPTION_TAG] = {"--tag", {VALUE_TEXT, "TAG"}},
    [OPTION_DATA] = {"--data", {VALUE_TEXT, "JSON"}},
    [OPTION_METADATA] = {"--metadata", {VALUE_TEXT, "JSON"}},
    [OPTION_FAIL_IF] = {"--fail-if", {VALUE_TEXT, "QUERY"}},
    [OPTION_AFTER] = {"--after", {VALUE_UNSIGNED, "N"}},
    [OPTION_KEY] = {"--key", {VALUE_TEXT, "KEY"}},
    [OPTION_IGNORE_OWN_EVENTS] = {"--ignore-own-events"},
    [OPTION_QUERY] = {"--query", {VALUE_TEXT, "QUERY"}},
    [OPTION_BEFORE] = {"--before", {VALUE_UNSIGNED, "N"}},
    [OPTION_EVENTS] = {"--events"},
    [OPTION_BACKWARDS] = {"--backwards"},
    [OPTION_SINCE] = {"--since", {VALUE_TEXT, "TIME"}},
    [OPTION_UNTIL] = {"--until", {VALUE_TEXT, "TIME"}},
    [OPTION_COUNT_ONLY] = {"--count"},
    [OPTION_LIMIT] = {"--limit", {VALUE_UNSIGNED, "N"}},
    [OPTION_NO_WAIT] = {"--no-wait"},
    [OPTION_FORMAT] = {"--format", {VALUE_CHOICE, "FORMAT", "table jsonl json"}},
    [OPTION_FOLLOW] = {"--follow"},
    [OPTION_CHECKPOINT] = {"--checkpoint", {VALUE_TEXT, "NAME"}},
    [OPTION_EXEC] = {"--exec", {VALUE_TEXT, "COMMAND"}},
    [OPTION_UNTIL_CAUGHT_UP] = {"--until-caught-up"},
    [OPTION_TIME_LEFT_MS] = {"--time-left-ms", {VALUE_UNSIGNED, "N"}},
    [OPTION_LEASE_MS] = {"--lease-ms", {VALUE_UNSIGNED, "N"}},
    [OPTION_MAX_ATTEMPTS] = {"--max-attempts", {VALUE_UNSIGNED, "N"}},
    [OPTION_BY] = {"--by", {VALUE_SIGNED, "N"}},
    [OPTION_MIN] = {"--min", {VALUE_SIGNED, "N"}},
    [OPTION_MAX] = {"--max", {VALUE_SIGNED, "N"}},
    [OPTION_PREFIX] = {"--prefix", {VALUE_TEXT, "TEXT"}},
    [OPTION_FIELD] = {"--field", {VALUE_TEXT, "POINTER"}},
    [OPTION_UNTAG] = {"--untag", {VALUE_TEXT, "TAG"}},
    [OPTION_YES] = {"--yes"},
    [OPTION_REBUILD_INDEX] = {"--rebuild-index"},
    [OPTION_ACCEPT_LOSS] = {"--accept-loss"},
    [OPTION_APP_ROLE] = {"--app-role", {VALUE_TEXT, "ROLE"}},
    [OPTION_IAM_ARN] = {"--iam-arn", {VALUE_TEXT, "ARN"}},
    [OPTION_DRY_RUN] = {"--dry-run"},
    [OPTION_BASELINE] = {"--baseline", {VALUE_FILE, "FILE"}},
    [OPTION_LISTEN] = {"--listen", {VALUE_TEXT, "HOST:PORT"}},
    [OPTION_TOKENS] = {"--tokens", {VALUE_FILE, "FILE"}},
    [OPTION_REQUEST_LOG] = {"--request-log", {VALUE_FILE, "FILE"}},
    [OPTION_TOKEN_FILE] = {"--token-file", {VALUE_FILE, "FILE"}},
    [OPTION_READ_TOKEN_FILE] = {"--read-token-file", {VALUE_FILE, "FILE"}},
    [OPTION_TLS_CERT] = {"--tls-cert", {VALUE_FILE, "FILE"}},
    [OPTION_TLS_KEY] = {"--tls-key", {VALUE_FILE, "FILE"}},
    [OPTION_MAX_BODY_BYTES] = {"--max-body-bytes", {VALUE_UNSIGNED, "N"}},
    [OPTION_MAX_CONNECTIONS] = {"--max-connections", {VALUE_UNSIGNED, "N"}},
    [OPTION_IDLE_TIMEOUT_MS] = {"--idle-timeout-ms", {VALUE_UNSIGNED, "N"}},
};

const struct definition store_urls[] = {
    {"PATH", "an embedded store, created when first written"},
    {"memory:", "an embedded store that is gone when the command ends"},
    {"dynamodb://TABLE", "Amazon DynamoDB; add ?namespace=NAME for a separate store"},
    {"postgres://...", "PostgreSQL, by libpq's URI"},
    {"dsql://[ROLE@]HOST", "Aurora DSQL"},
    {0},
};

const struct definition exit_statuses[] = {
    {"0", "done, and durable"},
    {"1", "the store failed, is missing or is damaged; nothing written"},
    {"2", "bad usage or input; nothing written"},
    {"3", "a condition or a bound failed; nothing written"},
    {"4", "busy, throttled or timed out; nothing written, so try again"},
    {"5", "it may have been written; the message says what is known"},
    {0},
};

static const struct option_use no_options[] = {{0}};

static const struct option_use common_options[] = {
    {OPTION_STORE, "the store; by default $TALLY_STORE, or else ./tally.db"},
    {OPTION_TIMEOUT_MS,
     "the longest that any one wait may last" BY_DEFAULT(TALLY_DEFAULT_TIMEOUT_MS)},
    {OPTION_STATS, "report requests and capacity units on standard error"},
    {OPTION_HELP, "describe the command, with examples"},
    {OPTION_VERSION, "print the version"},
    {0},
};

static const struct option_use append_options[] = {
    {OPTION_TYPE, "append one event of this type, and read no input"},
    {OPTION_TAG, "a tag of that event", .repeats = true, .needs = OPTION_BIT(OPTION_TYPE)},
    {OPTION_DATA, "the data of that event", .needs = OPTION_BIT(OPTION_TYPE)},
    {OPTION_METADATA, "the metadata of that event", .needs = OPTION_BIT(OPTION_TYPE)},
    {OPTION_FAIL_IF, "store nothing if an event matches this query"},
    {OPTION_AFTER, "let --fail-if see only the events above this position",
     .needs = OPTION_BIT(OPTION_FAIL_IF)},
    {OPTION_KEY, "store this append at most once, however often it is repeated"},
    {OPTION_IGNORE_OWN_EVENTS, "conditions do not see the earlier commands of this append"},
    {0},
};

static const struct option_use read_options[] = {
    {OPTION_TYPE, "only events of any of these types", .repeats = true},
    {OPTION_TAG, "only events with all of these tags", .repeats = true},
    {OPTION_QUERY, "only events that match this query",
     .excludes = OPTION_BIT(OPTION_TYPE) | OPTION_BIT(OPTION_TAG)},
    {OPTION_AFTER, "only positions above this"},
    {OPTION_BEFORE, "only positions below this"},
    {OPTION_SINCE, "only events timed from this on: a date (in UTC) or RFC 3339",
     .excludes = OPTION_BIT(OPTION_FOLLOW)},
    {OPTION_UNTIL, "only events timed before this", .excludes = OPTION_BIT(OPTION_FOLLOW)},
    {OPTION_COUNT_ONLY, "print only how many there are",
     .excludes = OPTION_BIT(OPTION_FOLLOW) | OPTION_BIT(OPTION_FORMAT)},
    {OPTION_BACKWARDS, "newest first"},
    {OPTION_LIMIT, "at most this many events"},
    {OPTION_NO_WAIT, "stop short of an unfinished append, rather than wait for it"},
    {OPTION_FORMAT, "table, jsonl (an event a line), or json (with the head)"},
    {OPTION_FOLLOW, "catch up, then print events as they commit",
     .excludes =
         OPTION_BIT(OPTION_BEFORE) | OPTION_BIT(OPTION_BACKWARDS) | OPTION_BIT(OPTION_NO_WAIT)},
    {OPTION_CHECKPOINT, "follow from this checkpoint, and keep it up to date",
     .needs = OPTION_BIT(OPTION_FOLLOW), .excludes = OPTION_BIT(OPTION_AFTER)},
    {OPTION_EXEC, "run this on each batch, and move the checkpoint when it exits with 0",
     .needs = OPTION_BIT(OPTION_CHECKPOINT), .excludes = OPTION_BIT(OPTION_FORMAT)},
    {OPTION_UNTIL_CAUGHT_UP, "exit once the checkpoint covers all that was appended before",
     .needs = OPTION_BIT(OPTION_CHECKPOINT), .excludes = OPTION_BIT(OPTION_LIMIT)},
    {OPTION_TIME_LEFT_MS, "save, free the lease and exit within this time",
     .needs = OPTION_BIT(OPTION_CHECKPOINT)},
    {OPTION_LEASE_MS, "how long others wait if this process dies; by default 10000",
     .needs = OPTION_BIT(OPTION_CHECKPOINT)},
    {OPTION_MAX_ATTEMPTS, "how often to run the command on one event; by default 5",
     .needs = OPTION_BIT(OPTION_EXEC)},
    {0},
};

static const struct option_use stats_options[] = {
    {OPTION_LIMIT, "read at most this many new events, and end the head there"},
    {OPTION_NO_WAIT, "stop short of an unfinished append, rather than wait for it"},
    {0},
};

static const struct option_use next_options[] = {
    {OPTION_BY, "what to add, which may be zero or negative; by default 1"},
    {OPTION_KEY, "count once for this key; a repeat prints the first sum again"},
    {OPTION_MIN, "change nothing, and exit with status 3, if the sum would be below this"},
    {OPTION_MAX, "the same if it would be above this"},
    {0},
};

static const struct option_use counter_list_options[] = {
    {OPTION_PREFIX, "only the counters whose names start with this"},
    {0},
};

static const struct option_use export_options[] = {
    {OPTION_AFTER, "a continuation of an export whose head was N"},
    {OPTION_BEFORE, "the log as it was below N, cut between appends",
     .excludes = OPTION_BIT(OPTION_AFTER)},
    {0},
};

static const struct option_use import_options[] = {
    {OPTION_EVENTS, "the input is another store's history, as the lines of tally read"},
    {0},
};

static const struct option_use erase_options[] = {
    {OPTION_TYPE, "only events of any of these types", .repeats = true},
    {OPTION_TAG, "only events with all of these tags", .repeats = true},
    {OPTION_QUERY, "only events that match this query",
     .excludes = OPTION_BIT(OPTION_TYPE) | OPTION_BIT(OPTION_TAG)},
    {OPTION_FIELD, "remove this member, such as /data/email; or all of /data", .repeats = true},
    {OPTION_UNTAG, "remove this tag, from the index too", .repeats = true},
    {OPTION_YES, "do it; without this the command only counts"},
    {0},
};

static const struct option_use check_options[] = {
    {OPTION_REBUILD_INDEX, "first build the index anew from the log (embedded stores)"},
    {0},
};

static const struct option_use recover_options[] = {
    {OPTION_ACCEPT_LOSS, "keep what is sound of a store whose -wal file is missing or damaged"},
    {0},
};

static const struct option_use migrate_options[] = {
    {OPTION_DRY_RUN, "check the files and name those that would be applied; change nothing"},
    {OPTION_BASELINE, "record the files up to FILE as applied, without running them"},
    {OPTION_APP_ROLE, "create this role, and let it read and write the tables"},
    {OPTION_IAM_ARN, "on DSQL, the IAM role that may connect as that role",
     .needs = OPTION_BIT(OPTION_APP_ROLE)},
    {0},
};

static const struct option_use serve_options[] = {
    {OPTION_LISTEN, "where to listen; by default " SERVE_ADDRESS ", and port 0 takes a free one"},
    {OPTION_TOKENS, "named bearer tokens, a line each: NAME read|consume|write|erase TOKEN"},
    {OPTION_TOKEN_FILE, "one token that may read and write; or else $TALLY_TOKEN"},
    {OPTION_READ_TOKEN_FILE, "a token that may only read; or else $TALLY_READ_TOKEN"},
    {OPTION_REQUEST_LOG, "add a line of JSON for each request; - for standard output"},
    {OPTION_TLS_CERT, "serve HTTPS, with this certificate chain in PEM",
     .needs = OPTION_BIT(OPTION_TLS_KEY)},
    {OPTION_TLS_KEY, "the private key of that certificate", .needs = OPTION_BIT(OPTION_TLS_CERT)},
    {OPTION_MAX_BODY_BYTES, "the largest body of a request" BY_DEFAULT(SERVE_MAX_BODY_BYTES)},
    {OPTION_MAX_CONNECTIONS, "the most connections at once" BY_DEFAULT(SERVE_MAX_CONNECTIONS)},
    {OPTION_IDLE_TIMEOUT_MS,
     "close a connection that is silent this long" BY_DEFAULT(SERVE_IDLE_TIMEOUT_MS)},
    {0},
};

#define EXAMPLES(...) ((const struct definition[]){__VA_ARGS__, {0}})

const struct command commands[] = {
    {
        .name = "",
        .summary = "race-free event logs and sequence numbers",
        .description = "Tally keeps a log of events, where an append can depend on nothing "
                       "relevant having happened since you looked, and named counters. Results go "
                       "to standard output and messages to standard error. Options may stand "
                       "before or after the command.",
        .options = common_options,
        .examples = EXAMPLES({"tally append --type CourseOpened --tag course=c1", "Store an event"},
                             {"tally read --tag course=c1", "Read it back"},
                             {"tally counter next invoice", "Take a number"}),
    },
    {
        .name = "init",
        .summary = "create or upgrade the store",
        .description = "Creates the DynamoDB table, the SQL tables or the embedded store's file, "
                       "and waits until it can be used. It upgrades a store in format 1, which "
                       "earlier releases then refuse. It is harmless to repeat.",
        .options = no_options,
        .examples = EXAMPLES({"tally init --store dynamodb://events", "Create a DynamoDB table"},
                             {"tally init --store 'dynamodb://events?namespace=acme'",
                              "Create a separate store in it"}),
        .run = run_init,
    },
    {
        .name = "append",
        .summary = "store events: all of them or none",
        .description =
            "Makes one atomic append, of any size, from FILE or standard input, and prints its "
            "first and last positions. The input is events or commands, as JSON Lines, an array or "
            "one object.\n\n"
            "Event: {\"type\": \"T\", \"tags\": [\"x\"], \"data\": JSON, \"metadata\": JSON}\n"
            "Command: {\"events\": [EVENT], \"condition\": CONDITION}\n"
            "Condition: {\"failIfEventsMatch\": QUERY, \"after\": N}\n"
            "Query: {\"items\": [{\"types\": [\"T\"], \"tags\": [\"x\"]}]}",
        .operands = {VALUE_FILE, "[FILE]"},
        .most_operands = 1,
        .options = append_options,
        .examples =
            EXAMPLES({"tally append events.jsonl", "Store a file"},
                     {"tally append --type SeatTaken --tag course=c1 --data '{\"seat\": 3}'",
                      "Store one event"},
                     {"tally append --type CourseClosed --tag course=c1 \\\n"
                      "    --fail-if '{\"items\": [{\"tags\": [\"course=c1\"]}]}' --after 41",
                      "Store it only if nothing has happened to the course since position 41"}),
        .run = run_append,
    },
    {
        .name = "read",
        .summary = "print the events that match",
        .description =
            "Prints a table on a terminal, and otherwise one JSON event a line. With --format json "
            "it also gives the head: the position to pass to append --after.\n\n"
            "A query matches an event if any of its items does. An item asks for any of its types "
            "and all of its tags:\n"
            "{\"items\": [{\"types\": [\"A\", \"B\"], \"tags\": [\"x\"]}, {\"tags\": [\"z\"]}]}",
        .options = read_options,
        .examples = EXAMPLES(
            {"tally read --tag course=c1 --format json", "One course's events, and the head"},
            {"tally read --backwards --limit 10", "The ten newest events"},
            {"tally read --since 2026-01-27 --until 2026-01-28 --count", "How many one day had"},
            {"tally read --follow --checkpoint mailer --exec ./send-mail",
             "Follow the log from where this left off"}),
        .run = run_read,
    },
    {
        .name = "stats",
        .summary = "say what the log holds",
        .description = "Prints the number of events, the head, each type's count and the activity "
                       "over time, as JSON. The first run reads the whole log, and leaves a "
                       "summary in the store. Later runs read only what is new.",
        .options = stats_options,
        .examples = EXAMPLES({"tally stats", "Summarize the log"},
                             {"tally stats --limit 100000", "Take a long log in steps"}),
        .run = run_stats,
    },
    {
        .name = "counter",
        .summary = "hand out numbers",
        .description = "A counter is a named, signed 64-bit integer that starts at 0.",
        .options = no_options,
        .examples = EXAMPLES({"tally counter next invoice", "Take a number"}),
    },
    {
        .name = "counter next",
        .summary = "add to a counter, and print the sum",
        .description = "Adds to the counter atomically and prints the sum once it is durable, so "
                       "no two callers get the same number. An overflow changes nothing.",
        .operands = {VALUE_TEXT, "NAME"},
        .least_operands = 1,
        .most_operands = 1,
        .options = next_options,
        .examples = EXAMPLES(
            {"tally counter next invoice", "Take a number"},
            {"tally counter next invoice --key order-7", "Take one, however often this runs"},
            {"tally counter next stock --by -3 --min 0", "Take three, if there are that many"}),
        .run = run_counter_next,
    },
    {
        .name = "counter current",
        .summary = "print a counter's value",
        .description = "Prints the value, or 0 for a counter never written. It creates no counter.",
        .operands = {VALUE_TEXT, "NAME"},
        .least_operands = 1,
        .most_operands = 1,
        .options = no_options,
        .examples = EXAMPLES({"tally counter current invoice", "The last number handed out"}),
        .run = run_counter_current,
    },
    {
        .name = "counter reset",
        .summary = "set a counter",
        .description = "Sets the counter to VALUE, by default 0, and prints that. Numbers above it "
                       "will be handed out again.",
        .operands = {VALUE_TEXT, "NAME [VALUE]"},
        .least_operands = 1,
        .most_operands = 2,
        .options = no_options,
        .examples = EXAMPLES({"tally counter reset invoice 999", "Make the next number 1000"}),
        .run = run_counter_reset,
    },
    {
        .name = "counter delete",
        .summary = "remove a counter and its keys",
        .description =
            "Removes the counter, if it is there, and its keys. Used again, it starts from 0.",
        .operands = {VALUE_TEXT, "NAME"},
        .least_operands = 1,
        .most_operands = 1,
        .options = no_options,
        .examples = EXAMPLES({"tally counter delete draft", "Forget a counter"}),
        .run = run_counter_delete,
    },
    {
        .name = "counter list",
        .summary = "print the counters",
        .description = "Prints each counter's name and value as a line of JSON, in order of name.",
        .options = counter_list_options,
        .examples = EXAMPLES({"tally counter list", "See them all"},
                             {"tally counter list --prefix notes/", "See some"}),
        .run = run_counter_list,
    },
    {
        .name = "checkpoint",
        .summary = "see and set how far consumers have come",
        .description = "A checkpoint is the position up to which a named consumer, such as read "
                       "--follow --checkpoint, has handled the log.",
        .options = no_options,
        .examples = EXAMPLES({"tally checkpoint list", "See who is behind"}),
    },
    {
        .name = "checkpoint list",
        .summary = "print all checkpoints, with their lag",
        .description = "Prints each checkpoint's name, position and lag as a line of JSON. The lag "
                       "is the number of positions given out since: at most that many events wait. "
                       "It adds the owner while a consumer holds its lease, and the error after "
                       "one has failed.",
        .options = no_options,
        .examples = EXAMPLES({"tally checkpoint list", "See who is behind"}),
        .run = run_checkpoint_list,
    },
    {
        .name = "checkpoint reset",
        .summary = "set a checkpoint, also backwards",
        .description = "Sets the checkpoint to POSITION, by default 0, and prints that. A consumer "
                       "that holds its lease is fenced off, and stops.",
        .operands = {VALUE_TEXT, "NAME [POSITION]"},
        .least_operands = 1,
        .most_operands = 2,
        .options = no_options,
        .examples = EXAMPLES({"tally checkpoint reset mailer", "Have a consumer start again"}),
        .run = run_checkpoint_reset,
    },
    {
        .name = "checkpoint skip",
        .summary = "move past the event that a consumer failed on",
        .description = "Moves the checkpoint past the event that checkpoint list shows as its "
                       "error, and prints the position of that event.",
        .operands = {VALUE_TEXT, "NAME"},
        .least_operands = 1,
        .most_operands = 1,
        .options = no_options,
        .examples = EXAMPLES({"tally checkpoint skip mailer", "Give up on one event"}),
        .run = run_checkpoint_skip,
    },
    {
        .name = "checkpoint delete",
        .summary = "remove a checkpoint",
        .description = "Removes the checkpoint, if it is there. Its consumers stop.",
        .operands = {VALUE_TEXT, "NAME"},
        .least_operands = 1,
        .most_operands = 1,
        .options = no_options,
        .examples = EXAMPLES({"tally checkpoint delete mailer", "Forget a consumer"}),
        .run = run_checkpoint_delete,
    },
    {
        .name = "checkpoint wait",
        .summary = "wait until a consumer has reached a position",
        .description = "Waits until the checkpoint is at or above POSITION, such as an append's "
                       "last, and prints where it is. After --timeout-ms it exits with status 4.",
        .operands = {VALUE_TEXT, "NAME POSITION"},
        .least_operands = 2,
        .most_operands = 2,
        .options = no_options,
        .examples = EXAMPLES({"tally checkpoint wait mailer 41", "Let a consumer catch up"}),
        .run = run_checkpoint_wait,
    },
    {
        .name = "export",
        .summary = "write out the store, or what is new in it",
        .description =
            "Writes all events, keys, counters and checkpoints to standard output, as "
            "JSON Lines that end with the head and a checksum. It is safe beside writers.",
        .options = export_options,
        .examples =
            EXAMPLES({"tally export > backup.jsonl", "Make a backup"},
                     {"tally export --after 41 > next.jsonl", "Continue one whose head was 41"},
                     {"tally export --before 38 | tally import --store restored.db",
                      "Go back to just before a mistake"}),
        .run = run_export,
    },
    {
        .name = "import",
        .summary = "load an export, a continuation or a history",
        .description = "Loads an export from FILE or standard input into an empty store of any "
                       "engine, keeping positions and times; or a continuation into a store that "
                       "stands where it starts. A file that is cut short, altered or out of turn "
                       "is refused. An import that was interrupted can be run again.",
        .operands = {VALUE_FILE, "[FILE]"},
        .most_operands = 1,
        .options = import_options,
        .examples = EXAMPLES({"tally import backup.jsonl --store restored.db", "Restore a backup"},
                             {"tally import --events history.jsonl", "Bring events from elsewhere"},
                             {"tally export | tally import --store dynamodb://events",
                              "Move to a DynamoDB table that init has made"}),
        .run = run_import,
    },
    {
        .name = "erase",
        .summary = "remove data from events, for good",
        .description =
            "Removes the data and metadata of the events that match; or, with --field or --untag, "
            "just what those name. Positions, times, types and other tags stay. It records this "
            "first, as an event of the type tally.Erased. If it is interrupted, run it again, or "
            "tally recover.",
        .options = erase_options,
        .examples = EXAMPLES(
            {"tally erase --tag user=u1", "Count one user's events"},
            {"tally erase --tag user=u1 --yes", "Remove their payloads"},
            {"tally erase --tag user=u1 --field /data/email --yes", "Remove one field of each"}),
        .run = run_erase,
    },
    {
        .name = "check",
        .summary = "verify the store",
        .description = "Reads the whole store, verifies its checksums and that its index agrees "
                       "with its log, and names any damage. It is safe beside writers.",
        .options = check_options,
        .examples = EXAMPLES({"tally check", "Look for damage"},
                             {"tally check --rebuild-index", "Mend a damaged index"}),
        .run = run_check,
    },
    {
        .name = "recover",
        .summary = "clean up after dead writers",
        .description = "Finishes interrupted erasures. On DynamoDB it also resolves the appends of "
                       "writers that died, removes what they left, and reports it. It is safe "
                       "beside live writers. With --accept-loss it opens an embedded store that "
                       "is refused as damaged.",
        .options = recover_options,
        .examples = EXAMPLES({"tally recover --store dynamodb://events", "Tidy a table"},
                             {"tally recover --accept-loss", "Go on without a lost -wal file"}),
        .run = run_recover,
    },
    {
        .name = "snapshot",
        .summary = "remove the cached states of decisions",
        .description = "A snapshot is a projection's state, which spares a decision from reading "
                       "the whole history.",
        .options = no_options,
        .examples = EXAMPLES({"tally snapshot clear", "Free the room of retired snapshots"}),
    },
    {
        .name = "snapshot clear",
        .summary = "remove all snapshots",
        .description = "Removes all snapshots, and prints how many. No result changes. Each that "
                       "is still in use is made again, at the cost of reading its history once.",
        .options = no_options,
        .examples = EXAMPLES({"tally snapshot clear", "Free the room of retired snapshots"}),
        .run = run_snapshot_clear,
    },
    {
        .name = "migrate",
        .summary = "deploy to PostgreSQL or Aurora DSQL",
        .description = "Creates Tally's tables, applies DIR's new migrations as the tool that "
                       "wrote them would, and grants the application's role its rights. Run it "
                       "as an administrator. It is safe to repeat, also after an interruption.",
        .operands = {VALUE_FOLDER, "[DIR]"},
        .most_operands = 1,
        .options = migrate_options,
        .examples = EXAMPLES({"tally migrate migrations --app-role app --store postgres:///shop",
                              "Bring a database up to date"}),
        .run = run_migrate,
    },
    {
        .name = "serve",
        .summary = "offer the store over HTTP",
        .description = "Prints its URL when it is ready, and serves the API that /v1/openapi.json "
                       "describes. Any address but loopback needs a token. On SIGTERM or SIGINT it "
                       "finishes the requests that it has begun. On SIGHUP it reads the files of "
                       "tokens again, and opens the request log anew.",
        .options = serve_options,
        .examples = EXAMPLES({"tally serve", "Serve programs on this machine"},
                             {"tally serve --listen 0.0.0.0:8470 --tokens tokens \\\n"
                              "    --tls-cert cert.pem --tls-key key.pem",
                              "Serve the network"}),
        .run = run_serve,
    },
    {
        .name = "completion",
        .summary = "print completions for a shell",
        .description =
            "Prints the script that completes commands and options in bash, zsh or fish.",
        .operands = {VALUE_CHOICE, "SHELL", "bash zsh fish"},
        .least_operands = 1,
        .most_operands = 1,
        .options = no_options,
        .examples = EXAMPLES({"source <(tally completion bash)", "Use them in this shell"}),
        .run = run_completion,
    },
    {
        .name = "manual",
        .summary = "print the man page",
        .description = "Prints the source of the man page, tally(1).",
        .options = no_options,
        .examples = EXAMPLES({"tally manual | man -l -", "Read it without installing it"}),
        .run = run_manual,
    },
    {0},
};

const char *command_below(const struct command *group, const struct command *command)
{
    size_t size = strlen(group->name);
    if (group == ROOT_COMMAND) {
        return command == group ? NULL : command->name;
    }
    bool below = strncmp(command->name, group->name, size) == 0 && command->name[size] == ' ';
    return below ? command->name + size + 1 : NULL;
}

const char *command_word(const struct command *group, const struct command *command)
{
    const char *rest = command_below(group, command);
    return rest != NULL && strchr(rest, ' ') == NULL ? rest : NULL;
}
