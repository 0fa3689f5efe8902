#include "sqltools/migrate/layout.h"

#include <string.h>

const struct sql_layout_rules sql_layouts[] = {
    [SQL_LAYOUT_PLAIN] = {.name = "plain SQL", .history = "_sqlx_migrations"},
    [SQL_LAYOUT_PAIRS] = {.name = "up and down files",
                          .order = SQL_ORDER_VERSION,
                          .versioned = true,
                          .in_order_only = true,
                          .history = "schema_migrations _sqlx_migrations"},
    [SQL_LAYOUT_FLYWAY] = {.name = "Flyway",
                           .order = SQL_ORDER_VERSION,
                           .versioned = true,
                           .in_order_only = true,
                           .history = "flyway_schema_history"},
    [SQL_LAYOUT_DBMATE] = {.name = "dbmate", .versioned = true, .history = "schema_migrations"},
    [SQL_LAYOUT_GOOSE] = {.name = "goose",
                          .order = SQL_ORDER_VERSION,
                          .versioned = true,
                          .in_order_only = true,
                          .history = "goose_db_version"},
    [SQL_LAYOUT_SQL_MIGRATE] = {.name = "sql-migrate",
                                .order = SQL_ORDER_VERSION,
                                .history = "gorp_migrations"},
    [SQL_LAYOUT_NODE_PG_MIGRATE] = {.name = "node-pg-migrate",
                                    .order = SQL_ORDER_VERSION,
                                    .in_order_only = true,
                                    .history = "pgmigrations"},
    [SQL_LAYOUT_PRISMA] = {.name = "Prisma or Drizzle",
                           .history = "_prisma_migrations __drizzle_migrations"},
    [SQL_LAYOUT_DIESEL] = {.name = "Diesel",
                           .versioned = true,
                           .history = "__diesel_schema_migrations"},
    [SQL_LAYOUT_DRIZZLE] = {.name = "Drizzle",
                            .order = SQL_ORDER_JOURNAL,
                            .in_order_only = true,
                            .history = "__drizzle_migrations"},
};

/* Compares the digits that each starts with, of any length, and moves past them. */
static int compare_numbers(const char **a, const char **b)
{
    *a += strspn(*a, "0");
    *b += strspn(*b, "0");
    size_t a_size = strspn(*a, SQL_DIGITS);
    size_t b_size = strspn(*b, SQL_DIGITS);
    int order = a_size == b_size ? memcmp(*a, *b, a_size) : (a_size > b_size) - (a_size < b_size);
    *a += a_size;
    *b += b_size;
    return order;
}

int sql_compare_versions(const char *a, const char *b)
{
    int order = 0;
    while (order == 0 && (*a != '\0' || *b != '\0')) {
        order = compare_numbers(&a, &b);
        a += *a != '\0';
        b += *b != '\0';
    }
    return order;
}

int sql_compare_naturally(const char *a, const char *b)
{
    int order = 0;
    while (order == 0 && (*a != '\0' || *b != '\0')) {
        if (strspn(a, SQL_DIGITS) > 0 && strspn(b, SQL_DIGITS) > 0) {
            order = compare_numbers(&a, &b);
        } else {
            order = (unsigned char)*a++ - (unsigned char)*b++;
        }
    }
    return order;
}
