/* The server that scripts/with-postgres started, or the DSQL cluster that TALLY_TEST_DSQL names, as
 * its administrator sees it. */
#ifndef TALLY_TEST_SQL_ADMIN_H
#define TALLY_TEST_SQL_ADMIN_H

#include "contract/subject.h"
#include "support/test.h"

/* The URL of a schema that does not exist yet. `settings` is "" or like "&dialect=dsql". */
void admin_fresh_url(const char *server, const char *settings, char url[SUBJECT_URL_BYTES]);

/* TALLY_TEST_POSTGRES. */
const char *admin_server(void);

/* TALLY_TEST_POOLER. */
const char *admin_pooler(void);

/* Runs statements in the schema of `url`, on a connection of their own, and fails the test if they
 * fail. Gives the last result's fields, with ',' between them and ' ' between rows, until the next
 * call. */
const char *admin_run(const char *url, const char *statements);

/* Drops the schema of `url`. */
void admin_drop(const char *url);

#endif
