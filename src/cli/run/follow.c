#include "cli/run/follow.h"

#include <inttypes.h>
#include <stdio.h>

#include "cli/run/consumer.h"
#include "cli/signals.h"

#define EXEC_BATCH_SIZE 10000

struct follower {
    struct cli *cli;
    struct printer *printer;
    uint64_t left; /* of --limit, without a checkpoint */

    tally_run_state state;
    tally_status failure; /* of printing, which is not worth another attempt */
};

/* With nothing to write, no write would tell that the reader has gone. */
static bool should_stop(void *context)
{
    struct output *output = context;
    return signals_caught() != 0 || (output->text.size == 0 && output_is_abandoned(output));
}

/* Gives TALLY_DECLINED at the limit. */
static tally_status take(struct follower *follower, const tally_event *event)
{
    tally_status status = printer_add(follower->printer, event);
    return status == TALLY_OK && --follower->left == 0 ? TALLY_DECLINED : status;
}

static bool ended_as_asked(tally_status status)
{
    return status == TALLY_DECLINED || (status == TALLY_CANCELLED && signals_caught() != 0);
}

/* With `notify` set, a subscription that an unfinished append holds up gives NULL at once, so that
 * the events before it get printed. */
static void ignore_notification(void *context)
{
}

static tally_status follow_subscription(struct follower *follower, const tally_query *query)
{
    struct cli *cli = follower->cli;
    tally_subscribe_options options =
        TALLY_SUBSCRIBE_OPTIONS(.after = cli_option(cli, OPTION_AFTER)->number,
                                .notify = ignore_notification);
    tally_subscription *subscription = NULL;
    tally_status status =
        tally_subscribe(cli->store, query, &options, &subscription, &cli->library);
    for (uint64_t wait_ms = 0; status == TALLY_OK;) {
        const tally_event *event = NULL;
        status = tally_subscription_next(subscription, wait_ms, &event, &cli->library);
        if (status == TALLY_OK) {
            status = event != NULL ? take(follower, event) : printer_flush(follower->printer);
        }
        wait_ms = event != NULL ? 0 : TALLY_WAIT_FOREVER;
    }
    tally_subscription_close(subscription);
    return ended_as_asked(status) ? TALLY_OK : status;
}

/* ---- With a checkpoint ---- */

static tally_status print_event(void *context, const tally_event *event)
{
    struct follower *follower = context;
    follower->failure = printer_add(follower->printer, event);
    return follower->failure == TALLY_OK ? TALLY_OK : TALLY_DECLINED;
}

/* The checkpoint moves only past what has left the process and, for a file, reached the disk. */
static tally_status sync_output(void *context)
{
    struct follower *follower = context;
    if (follower->failure == TALLY_OK) {
        follower->failure = printer_flush(follower->printer);
    }
    if (follower->failure == TALLY_OK) {
        follower->failure = output_sync(&follower->cli->output);
    }
    return follower->failure == TALLY_OK ? TALLY_OK : TALLY_DECLINED;
}

/* A signal to the whole process group ends the command too, which is no fault of its batch. */
static tally_status run_command(void *context, const tally_event *const *events, size_t count)
{
    struct follower *follower = context;
    struct call call;
    call_init(&call, follower->cli->own.host, follower->cli->own.timeout_us);
    tally_status status = signals_caught() != 0
                              ? TALLY_CANCELLED
                              : consumer_run(cli_option(follower->cli, OPTION_EXEC)->text,
                                             follower->state.token, events, count, &call);
    snprintf(follower->state.error, sizeof follower->state.error, "%s", call.message);
    return status != TALLY_OK && signals_caught() != 0 ? TALLY_CANCELLED : status;
}

static tally_status follow_checkpoint(struct follower *follower, const tally_query *query)
{
    struct cli *cli = follower->cli;
    tally_run_state *state = &follower->state;
    *state = TALLY_RUN_STATE();
    tally_runner runner =
        TALLY_RUNNER(.checkpoint = cli_option(cli, OPTION_CHECKPOINT)->text, .query = *query,
                     .context = follower, .state = state,
                     .until_caught_up = cli_has(cli, OPTION_UNTIL_CAUGHT_UP),
                     .limit = cli_option(cli, OPTION_LIMIT)->number,
                     .lease_ms = cli_option(cli, OPTION_LEASE_MS)->number,
                     .max_attempts = cli_option(cli, OPTION_MAX_ATTEMPTS)->number);
    if (cli_has(cli, OPTION_TIME_LEFT_MS)) {
        runner.time_left_ms = GREATER(cli_option(cli, OPTION_TIME_LEFT_MS)->number, 1);
    }
    if (cli_has(cli, OPTION_EXEC)) {
        runner.handle_batch = run_command;
        runner.batch_size = EXEC_BATCH_SIZE;
    } else {
        runner.handle = print_event;
        runner.flush = sync_output;
    }
    tally_status status = tally_run(cli->store, &runner, &cli->library);
    if (follower->failure != TALLY_OK) {
        return follower->failure;
    }
    if (!ended_as_asked(status) || runner.until_caught_up) {
        return status;
    }
    return state->position >= state->after
               ? TALLY_OK
               : call_fail(
                     &cli->own, TALLY_IO,
                     "the checkpoint could not be saved, so the events above position %" PRIu64
                     " will come again",
                     state->position);
}

tally_status follow(struct cli *cli, const tally_query *query, struct printer *printer)
{
    if (printer->format == FORMAT_JSON) {
        return call_fail(&cli->own, TALLY_INVALID,
                         "--follow has no end, so it cannot print --format json; use jsonl");
    }
    const char *command = cli_option(cli, OPTION_EXEC)->text;
    if (cli_has(cli, OPTION_CHECKPOINT) && command == NULL && output_is_a_pipe()) {
        return call_fail(&cli->own, TALLY_INVALID,
                         "--checkpoint cannot tell what the reader of a pipe has handled; give it "
                         "as --exec COMMAND, or write to a file");
    }
    if (command != NULL && command[strspn(command, " \t\n")] == '\0') {
        return call_fail(&cli->own, TALLY_INVALID, "the command of --exec is empty");
    }
    if (cli_has(cli, OPTION_MAX_ATTEMPTS) && cli_option(cli, OPTION_MAX_ATTEMPTS)->number == 0) {
        return call_fail(&cli->own, TALLY_INVALID, "--max-attempts is at least 1");
    }
    if (cli_has(cli, OPTION_LEASE_MS) && cli_option(cli, OPTION_LEASE_MS)->number == 0) {
        return call_fail(&cli->own, TALLY_INVALID, "--lease-ms is at least %d", TALLY_MIN_LEASE_MS);
    }
    struct follower follower = {
        .cli = cli,
        .printer = printer,
        .left = cli_has(cli, OPTION_LIMIT) ? cli_option(cli, OPTION_LIMIT)->number : UINT64_MAX,
    };
    tally_status status = cli_open(cli, OPEN_OR_CREATE);
    if (status != TALLY_OK || follower.left == 0) {
        return status;
    }
    if (command == NULL) {
        cli->library.cancelled = should_stop;
        cli->library.context = &cli->output;
    }
    return cli_has(cli, OPTION_CHECKPOINT) ? follow_checkpoint(&follower, query)
                                           : follow_subscription(&follower, query);
}
