/* What a postgres:// or dsql:// URL says. */
#ifndef TALLY_ENGINES_POSTGRES_CLIENT_CONFIG_H
#define TALLY_ENGINES_POSTGRES_CLIENT_CONFIG_H

#include "base/arena.h"
#include "base/call.h"
#include "base/vector.h"

/* PostgreSQL cuts longer identifiers short without an error. */
#define SQL_MAX_IDENTIFIER_BYTES 63

struct sql_config {
    bool aurora;     /* the server is DSQL itself */
    bool dsql_rules; /* it is, or PostgreSQL stands in for it */

    const char *schema;      /* or NULL for the role's search path */
    const char *search_path; /* that name, quoted; or NULL */
    uint64_t pool_size;
    uint64_t recycle_ms;

    /* For the tokens of DSQL itself. */
    const char *hostname;
    const char *role;
    const char *region;
    const char *profile;

    /* For libpq. A later entry overrides an earlier one. */
    VECTOR(const char *) keywords, values;

    struct arena arena;
};

/* Fills a zeroed config, which must be freed whatever the result. No message quotes the URL. */
tally_status sql_config_parse(const char *url, struct sql_config *config, struct call *call);
void sql_config_free(struct sql_config *config);

/* One of libpq's settings, from the URL, from libpq's variable for it, or Tally's default; or NULL.
 */
const char *sql_config_get(const struct sql_config *config, const char *keyword);

#endif
