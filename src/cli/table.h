/* Events as a table for people. Rows wait until enough have come to choose the columns' widths. */
#ifndef TALLY_CLI_TABLE_H
#define TALLY_CLI_TABLE_H

#include "cli/output.h"

enum column { COLUMN_POSITION, COLUMN_TIME, COLUMN_TYPE, COLUMN_TAGS, COLUMN_DATA, COLUMN_COUNT };

/* Starts zeroed. */
struct table {
    struct buffer cells; /* of the waiting rows, each ending with NUL */
    size_t waiting_rows;
    size_t widths[COLUMN_COUNT];
    bool has_heading;
    struct buffer cell;
};

tally_status table_add(struct table *table, const tally_event *event, struct output *output);

/* Passes the waiting rows on. */
tally_status table_flush(struct table *table, struct output *output);

void table_free(struct table *table);

#endif
