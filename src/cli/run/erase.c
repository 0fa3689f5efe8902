/* tally erase */
#include <inttypes.h>

#include "cli/cli.h"
#include "json/writer.h"

/* Standard error may be kept in a log, and a tag or a pointer may hold what is to be erased. So
 * they are counted, not named. */
static void say_what_goes(const struct cli *cli, const tally_erasure_report *report)
{
    size_t fields = cli_option(cli, OPTION_FIELD)->count;
    size_t tags = cli_option(cli, OPTION_UNTAG)->count;
    struct buffer goes = {0};
    if (fields > 0) {
        buffer_printf(&goes, "%zu field%s", fields, fields == 1 ? "" : "s");
    }
    if (tags > 0) {
        buffer_printf(&goes, "%s%zu tag%s", fields > 0 ? " and " : "", tags, tags == 1 ? "" : "s");
    }
    const char *what = buffer_text(&goes);
    what = what == NULL || what[0] == '\0' ? "data and metadata" : what;
    static const char *const staying[2][2] = {
        {"all tags", "data, metadata and other tags"},
        {"other fields and all tags", "other fields and tags"},
    };
    bool yes = cli_has(cli, OPTION_YES);
    uint64_t events = report->erasable;
    if (events == 0) {
        cli_say("%s", report->matched == 0 ? "no event matches"
                                           : "no event that matches has any of that to remove");
        buffer_free(&goes);
        return;
    }
    cli_say("%s %s from %" PRIu64 " event%s; %s stay%s", yes ? "removed" : "would remove", what,
            events, events == 1 ? "" : "s", staying[fields > 0][tags > 0],
            yes ? "" : ". Add --yes to do it, for good.");
    buffer_free(&goes);
}

tally_status run_erase(struct cli *cli)
{
    const struct option_values *fields = cli_option(cli, OPTION_FIELD);
    const struct option_values *untag = cli_option(cli, OPTION_UNTAG);
    tally_erasure erasure =
        TALLY_ERASURE(.fields = fields->all, .field_count = fields->count, .untag = untag->all,
                      .untag_count = untag->count, .yes = cli_has(cli, OPTION_YES));
    tally_query_item item;
    tally_erasure_report report = {0};
    tally_status status = cli_selection(cli, &item, &erasure.query);
    if (status == TALLY_OK) {
        status = cli_open(cli, OPEN_EXISTING);
    }
    if (status == TALLY_OK) {
        status = tally_erase(cli->store, &erasure, &report, &cli->library);
    }
    if (status == TALLY_OK) {
        cli->written = erasure.yes ? WRITTEN_ALL : WRITTEN_NOTHING;
        say_what_goes(cli, &report);
        json_put_erasure_report(&cli->output.text, &report);
        buffer_put_byte(&cli->output.text, '\n');
    }
    return status;
}
