/* The tally command: runs one row of commands.c, and turns its outcome into an exit status. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/help.h"
#include "cli/signals.h"

enum { EXIT_DONE, EXIT_FAILED, EXIT_BAD_INPUT, EXIT_CONFLICT, EXIT_BUSY, EXIT_MAYBE_WRITTEN };

/* If a standard descriptor were closed, a store's file or socket could take its number and be sent
 * our output. This fills the gap with one that still fails when it is used. */
static void fill_closed_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 &&
            open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) != fd) {
            _exit(EXIT_FAILED);
        }
    }
}

static bool is_interrupted(void *context)
{
    return signals_caught() != 0;
}

static tally_status run(struct cli *cli)
{
    if (cli_has(cli, OPTION_HELP)) {
        help_put(&cli->output.text, cli->arguments.command);
        return TALLY_OK;
    }
    if (cli_has(cli, OPTION_VERSION)) {
        buffer_printf(&cli->output.text, "tally %s\n", tally_version());
        return TALLY_OK;
    }
    if (cli_has(cli, OPTION_TIMEOUT_MS)) {
        /* To the library, 0 means the default. */
        cli->library.timeout_ms = GREATER(cli_option(cli, OPTION_TIMEOUT_MS)->number, 1);
    }
    return cli->arguments.command->run(cli);
}

static int report_usage(struct cli *cli, int argc)
{
    const struct command *command = cli->arguments.command;
    if (argc <= 1) {
        help_put(&cli->output.text, command);
        fwrite(cli->output.text.bytes, 1, cli->output.text.size, stderr);
    } else {
        cli_say("%s; see `tally %s%s--help`", cli->own.message, command->name,
                command == ROOT_COMMAND ? "" : " ");
    }
    return EXIT_BAD_INPUT;
}

static int exit_status_of(tally_status status)
{
    switch (status) {
    case TALLY_INVALID:
    case TALLY_OVERFLOW:
        return EXIT_BAD_INPUT;
    case TALLY_CONFLICT:
        return EXIT_CONFLICT;
    case TALLY_BUSY:
        return EXIT_BUSY;
    case TALLY_OUTCOME_UNKNOWN:
        return EXIT_MAYBE_WRITTEN;
    default:
        return EXIT_FAILED;
    }
}

/* These three give an exit status, or the negated number of a signal to end by. */
static int report_failure(const struct cli *cli, tally_status status)
{
    bool clean = cli->written == WRITTEN_NOTHING;
    if (status == TALLY_CANCELLED && signals_caught() != 0) {
        cli_say("interrupted%s", clean ? "" : "; the work so far is kept");
        return -signals_caught();
    }
    cli_say("%s%s", cli->own.message[0] != '\0' ? cli->own.message : cli->library.message,
            clean ? "" : "; the work before this is kept");
    return clean ? exit_status_of(status) : EXIT_MAYBE_WRITTEN;
}

static int report_lost_output(struct cli *cli)
{
    struct output *output = &cli->output;
    if (output->error == EPIPE) {
        return cli->output_must_be_whole ? -SIGPIPE : EXIT_DONE;
    }
    const char *cause = strerror(output->error != 0 ? output->error : EINTR);
    if (cli->written != WRITTEN_ALL) {
        cli_say("cannot write to standard output: %s", cause);
        return cli->written == WRITTEN_NOTHING ? EXIT_FAILED : EXIT_MAYBE_WRITTEN;
    }
    const char *result = buffer_text(output->terminal ? &output->escaped : &output->text);
    result = result == NULL ? "" : result;
    cli_say("the write is done, but its result %.*s cannot be written to standard output: %s",
            (int)strcspn(result, "\n"), result, cause);
    return EXIT_MAYBE_WRITTEN;
}

static int conclude(struct cli *cli, tally_status status)
{
    bool output_failed_first = cli->output.error != 0;
    tally_status flushed = output_flush(&cli->output);
    if (status != TALLY_OK && !output_failed_first) {
        return report_failure(cli, status);
    }
    if (flushed == TALLY_CANCELLED && cli->written != WRITTEN_ALL) {
        return -signals_caught();
    }
    return flushed == TALLY_OK ? EXIT_DONE : report_lost_output(cli);
}

static void report_cost(const tally_cost *cost)
{
    fprintf(stderr, "{\"requests\":%" PRIu64 ",\"read_units\":%.15g,\"write_units\":%.15g}\n",
            cost->requests, cost->read_units, cost->write_units);
}

int main(int argc, char **argv)
{
    fill_closed_descriptors();
    signals_catch();

    struct cli cli = {.library = TALLY_CALL(.cancelled = is_interrupted)};
    call_init(&cli.own, &host_system, TALLY_DEFAULT_TIMEOUT_MS * MILLISECOND_US);
    cli.output.terminal = isatty(STDOUT_FILENO);
    setlocale(LC_CTYPE, "C.UTF-8"); /* for the widths of characters in a table */

    int result = 0;
    if (arguments_parse(&cli.arguments, argc, argv, &cli.own) != TALLY_OK) {
        result = report_usage(&cli, argc);
    } else {
        result = conclude(&cli, run(&cli));
        if (cli_has(&cli, OPTION_STATS)) {
            report_cost(&cli.library.cost);
        }
    }

    tally_close(cli.store);
    query_draft_free(&cli.query);
    output_free(&cli.output);
    arena_free(&cli.arguments.arena);
    if (result < 0) {
        signals_die(-result);
    }
    return result;
}
