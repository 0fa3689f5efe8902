/* The ways in which migration tools lay out a folder, and what each tool makes of one. */
#ifndef TALLY_SQLTOOLS_MIGRATE_LAYOUT_H
#define TALLY_SQLTOOLS_MIGRATE_LAYOUT_H

#include <stdbool.h>

enum sql_layout {
    SQL_LAYOUT_PLAIN,
    SQL_LAYOUT_PAIRS,
    SQL_LAYOUT_FLYWAY,
    SQL_LAYOUT_DBMATE,
    SQL_LAYOUT_GOOSE,
    SQL_LAYOUT_SQL_MIGRATE,
    SQL_LAYOUT_NODE_PG_MIGRATE,
    SQL_LAYOUT_PRISMA,
    SQL_LAYOUT_DIESEL,
    SQL_LAYOUT_DRIZZLE
};

struct sql_layout_rules {
    const char *name;
    enum { SQL_ORDER_NAME, SQL_ORDER_VERSION, SQL_ORDER_JOURNAL } order;
    bool versioned;      /* each file has a version of its own */
    bool in_order_only;  /* the tool will not apply a file that is older than an applied one */
    const char *history; /* the tables in which the tool records files, set apart by spaces */
};

extern const struct sql_layout_rules sql_layouts[];

/* These two are as strcmp. Versions are numbers with one character between, so 1.10 follows 1_9,
 * and 1.0 is 01. */
int sql_compare_versions(const char *a, const char *b);

/* The order of names when each run of digits counts as a number. */
int sql_compare_naturally(const char *a, const char *b);

#define SQL_DIGITS "0123456789"

#endif
