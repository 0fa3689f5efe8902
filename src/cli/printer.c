#include "cli/printer.h"

#include "cli/signals.h"
#include "json/writer.h"

#define JSON_OPENING "{\"events\":["

static enum format chosen_format(const struct cli *cli)
{
    const char *name = cli_option(cli, OPTION_FORMAT)->text;
    if (name == NULL) {
        return cli->output.terminal ? FORMAT_TABLE : FORMAT_JSONL;
    }
    if (strcmp(name, "table") == 0) {
        return FORMAT_TABLE;
    }
    return strcmp(name, "json") == 0 ? FORMAT_JSON : FORMAT_JSONL;
}

struct printer printer_start(struct cli *cli)
{
    return (struct printer){.output = &cli->output, .format = chosen_format(cli)};
}

tally_status printer_add(struct printer *printer, const tally_event *event)
{
    if (signals_caught() != 0) {
        return TALLY_CANCELLED;
    }
    struct output *output = printer->output;
    printer->count++;
    if (printer->format == FORMAT_TABLE) {
        return table_add(&printer->table, event, output);
    }
    if (printer->format == FORMAT_JSONL) {
        json_put_event(&output->text, event);
        return output_end_line(output);
    }
    buffer_put_text(&output->text, printer->count == 1 ? JSON_OPENING : ",");
    json_put_event(&output->text, event);
    return output_flush_if_full(output);
}

tally_status printer_flush(struct printer *printer)
{
    tally_status status = table_flush(&printer->table, printer->output);
    return status == TALLY_OK ? output_flush(printer->output) : status;
}

void printer_end(struct printer *printer, uint64_t head)
{
    struct buffer *text = &printer->output->text;
    if (printer->format == FORMAT_JSON) {
        buffer_put_text(text, printer->count == 0 ? JSON_OPENING : "");
        buffer_put_text(text, "],\"head\":");
        json_put_unsigned(text, head);
        buffer_put_text(text, "}\n");
    } else if (printer->format == FORMAT_TABLE && printer->count == 0) {
        cli_say("no events");
    }
}

void printer_free(struct printer *printer)
{
    table_free(&printer->table);
}
