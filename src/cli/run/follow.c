#include "cli/run/follow.h"

#include "cli/run/consumer.h"
#include "cli/signals.h"

struct follower {
    struct cli *cli;
    struct printer *printer;
    struct consumer consumer; /* takes the printer's place if it has a command */
    uint64_t left;            /* of --limit */
    uint64_t position;        /* of the last event taken */
    tally_status failure;     /* of taking an event, or of handing events over */
};

/* With nothing to write, no write would tell that the reader has gone. */
static bool should_stop(void *context)
{
    struct output *output = context;
    return signals_caught() != 0 || (output->text.size == 0 && output_is_abandoned(output));
}

/* Gives TALLY_DECLINED at the limit. */
static tally_status take(void *context, const tally_event *event)
{
    struct follower *follower = context;
    tally_status status = TALLY_OK;
    if (follower->consumer.command == NULL) {
        status = printer_add(follower->printer, event);
    } else {
        status = follower->failure = consumer_add(&follower->consumer, event, &follower->cli->own);
    }
    if (status != TALLY_OK) {
        return status;
    }
    follower->position = event->position;
    return --follower->left == 0 ? TALLY_DECLINED : TALLY_OK;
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

/* The checkpoint moves only past what the command has taken, or what has left the process and, for
 * a file, reached the disk. */
static tally_status hand_over(void *context)
{
    struct follower *follower = context;
    if (follower->consumer.command == NULL) {
        tally_status status = printer_flush(follower->printer);
        return status == TALLY_OK ? output_sync(&follower->cli->output) : status;
    }
    if (follower->failure == TALLY_OK) {
        follower->failure = consumer_run(&follower->consumer, &follower->cli->own);
    }
    return follower->failure;
}

static tally_status follow_checkpoint(struct follower *follower, const tally_query *query)
{
    struct cli *cli = follower->cli;
    const char *name = cli_option(cli, OPTION_CHECKPOINT)->text;
    tally_runner runner = TALLY_RUNNER(.checkpoint = name, .query = *query, .context = follower,
                                       .handle = take, .flush = hand_over);
    tally_status status = tally_run(cli->store, &runner, &cli->library);
    if (!ended_as_asked(status)) {
        return status;
    }
    /* So that the next run repeats nothing. */
    status = hand_over(follower);
    if (status != TALLY_OK || follower->position == 0) {
        return status;
    }
    cli->library.cancelled = NULL;
    return tally_checkpoint_advance(cli->store, name, follower->position, NULL, &cli->library);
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
    struct follower follower = {
        .cli = cli,
        .printer = printer,
        .consumer = {.command = command},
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
    status = cli_has(cli, OPTION_CHECKPOINT) ? follow_checkpoint(&follower, query)
                                             : follow_subscription(&follower, query);
    consumer_free(&follower.consumer);
    return status;
}
