/* A migration file's text, reduced to the SQL that is to run. */
#ifndef TALLY_SQLTOOLS_MIGRATE_SOURCE_H
#define TALLY_SQLTOOLS_MIGRATE_SOURCE_H

#include "base/buffer.h"
#include "base/call.h"
#include "sqltools/migrate/layout.h"

struct sql_source {
    struct buffer text;     /* free this */
    enum sql_layout layout; /* by its markers; SQL_LAYOUT_PLAIN if it has none */
    bool autocommit;        /* a marker asks for no transaction */
    bool had_undo;          /* it had a down section with statements */
    uint64_t checksum;      /* of 63 bits */

    /* The first reason why it must not run, or NULL. */
    const char *fault;
    size_t fault_line;
};

/* Reads a file into an empty buffer, as text without a byte order mark or carriage returns at the
 * ends of lines. A NUL follows it. */
tally_status sql_read_text(const char *path, struct buffer *text, struct call *call);

/* Takes down sections, the tools' markers and psql's commands out of `text`. Lines keep their
 * numbers. */
void sql_source_reduce(struct sql_source *source);

#endif
