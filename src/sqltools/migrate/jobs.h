/* DSQL builds indexes and validates constraints in jobs, and later statements may rely on them. */
#ifndef TALLY_SQLTOOLS_MIGRATE_JOBS_H
#define TALLY_SQLTOOLS_MIGRATE_JOBS_H

#include "engines/postgres/client/connection.h"

/* Errors: TALLY_INVALID, with DSQL's reason, if the job failed; TALLY_BUSY at the timeout. */
tally_status sql_job_await(struct sql_connection *connection, const char *job);

/* Waits for the job that is building the index with that oid, if there is one. */
tally_status sql_job_await_index(struct sql_connection *connection, const char *oid);

#endif
