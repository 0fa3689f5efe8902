#include "cli/table.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

#include "base/timestamp.h"
#include "json/writer.h"

#define MAX_WAITING_ROWS 200
#define MAX_PADDED_WIDTH 60 /* a longer type or list of tags shifts only its own row */
#define LEAST_DATA_WIDTH 24
#define DEFAULT_LINE_WIDTH 120
#define MAX_DATA_BYTES (2 * KIB)
#define GAP "  "
#define ELLIPSIS "\xe2\x80\xa6"

static const char *const headings[COLUMN_COUNT] = {"POSITION", "TIME (UTC)", "TYPE", "TAGS",
                                                   "DATA"};

/* The length of the longest prefix that takes at most `most` columns, and in `*width` how many. */
static size_t fit(const char *text, size_t most, size_t *width)
{
    *width = 0;
    size_t at = 0;
    for (size_t left = strlen(text); at < left;) {
        wchar_t character = 0;
        size_t size = mbrtowc(&character, text + at, left - at, &(mbstate_t){0});
        if (size > left - at) {
            break; /* where the data was cut */
        }
        int columns = wcwidth(character);
        size_t wider = *width + (columns < 0 ? 1 : (size_t)columns);
        if (wider > most) {
            break;
        }
        *width = wider;
        at += size;
    }
    return at;
}

static size_t width_of(const char *text)
{
    size_t width = 0;
    fit(text, SIZE_MAX, &width);
    return width;
}

static void put_cell(struct buffer *cell, enum column column, const tally_event *event)
{
    char time[TIMESTAMP_BYTES];
    switch (column) {
    case COLUMN_POSITION:
        json_put_unsigned(cell, event->position);
        break;
    case COLUMN_TIME:
        timestamp_format(event->time_us, time);
        buffer_printf(cell, "%.10s %.8s", time, time + sizeof "2026-01-31");
        break;
    case COLUMN_TYPE:
        buffer_put_text(cell, event->type);
        break;
    case COLUMN_TAGS:
        for (size_t i = 0; i < event->tag_count; i++) {
            buffer_printf(cell, "%s%s", i == 0 ? "" : ", ", event->tags[i]);
        }
        break;
    default:
        if (tally_event_erased(event)) {
            buffer_put_text(cell, event->data != NULL ? "(erased) " : "(erased)");
        }
        if (event->data != NULL && event->data_encoding == TALLY_BYTES) {
            buffer_printf(cell, "(%zu bytes)", event->data_size);
        } else if (event->data != NULL) {
            buffer_put(cell, event->data, LESSER(event->data_size, MAX_DATA_BYTES));
        }
        if (event->metadata != NULL) {
            buffer_put_text(cell, cell->size == 0 ? "metadata: " : GAP "metadata: ");
            buffer_put(cell, event->metadata, LESSER(event->metadata_size, MAX_DATA_BYTES));
        }
    }
}

tally_status table_add(struct table *table, const tally_event *event, struct output *output)
{
    for (enum column column = 0; column < COLUMN_COUNT; column++) {
        buffer_clear(&table->cell);
        put_cell(&table->cell, column, event);
        table->cells.failed |= table->cell.failed;
        json_put_for_terminal(&table->cells, buffer_slice(&table->cell));
        buffer_put_byte(&table->cells, '\0');
    }
    return ++table->waiting_rows == MAX_WAITING_ROWS ? table_flush(table, output) : TALLY_OK;
}

static void take_row(struct decoder *cells, const char *row[COLUMN_COUNT])
{
    for (size_t column = 0; column < COLUMN_COUNT; column++) {
        row[column] = decode_string(cells);
    }
}

static void widen(struct table *table, const char *const row[COLUMN_COUNT])
{
    for (size_t column = 0; column < COLUMN_DATA; column++) {
        size_t width = width_of(row[column]);
        table->widths[column] = GREATER(table->widths[column], LESSER(width, MAX_PADDED_WIDTH));
    }
}

/* Columns only ever grow, and the data gets what the others leave of the terminal. */
static void choose_widths(struct table *table)
{
    widen(table, headings);
    struct decoder cells = decoder_of(buffer_slice(&table->cells));
    while (cells.left > 0) {
        const char *row[COLUMN_COUNT];
        take_row(&cells, row);
        widen(table, row);
    }
    struct winsize window = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
    size_t line_width = window.ws_col > 0 ? window.ws_col : DEFAULT_LINE_WIDTH;
    size_t used = 0;
    for (size_t column = 0; column < COLUMN_DATA; column++) {
        used += table->widths[column] + strlen(GAP);
    }
    table->widths[COLUMN_DATA] = GREATER(line_width, used + LEAST_DATA_WIDTH) - used;
}

static void put_data(struct buffer *out, const char *data, size_t most)
{
    size_t width = 0;
    bool fits = data[fit(data, most, &width)] == '\0';
    buffer_put(out, data, fits ? strlen(data) : fit(data, most - 1, &width));
    buffer_put_text(out, fits ? "" : ELLIPSIS);
}

static tally_status put_row(const struct table *table, const char *const row[COLUMN_COUNT],
                            struct output *output)
{
    struct buffer *out = &output->text;
    for (size_t column = 0; column < COLUMN_DATA; column++) {
        size_t width = width_of(row[column]);
        int padding = (int)(GREATER(table->widths[column], width) - width);
        bool to_right = column == COLUMN_POSITION;
        buffer_printf(out, "%*s%s%*s" GAP, to_right ? padding : 0, "", row[column],
                      to_right ? 0 : padding, "");
    }
    put_data(out, row[COLUMN_DATA], table->widths[COLUMN_DATA]);
    while (out->size > 0 && out->bytes[out->size - 1] == ' ') {
        out->size--;
    }
    return output_end_line(output);
}

tally_status table_flush(struct table *table, struct output *output)
{
    if (table->cells.failed) {
        output->error = ENOMEM;
        return TALLY_IO;
    }
    if (table->waiting_rows == 0) {
        return TALLY_OK;
    }
    choose_widths(table);
    tally_status status = table->has_heading ? TALLY_OK : put_row(table, headings, output);
    table->has_heading = true;

    struct decoder cells = decoder_of(buffer_slice(&table->cells));
    while (status == TALLY_OK && cells.left > 0) {
        const char *row[COLUMN_COUNT];
        take_row(&cells, row);
        status = put_row(table, row, output);
    }
    buffer_clear(&table->cells);
    table->waiting_rows = 0;
    return status;
}

void table_free(struct table *table)
{
    buffer_free(&table->cells);
    buffer_free(&table->cell);
}
