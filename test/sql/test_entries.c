/* What a refused write of an entry leaves on the server. */
#include "core/store.h"

/* Last, since its variables have the names of the library's parameters. */
#include "sql/sql_suite.h"

static tally_status add_or_replace(struct entry_version expected)
{
    struct call inner;
    struct entry_write write = {REGISTER_LEASE, "p", .value = 1, .expected = &expected};
    assert_ok(store_enter(store, &inner, &call), inner);
    return store_leave(&inner, store->engine->ops->entry_write(store->engine, &write, &inner),
                       &call);
}

static const char *errors_in_the_servers_log(void)
{
    return text("%s", ADMIN("SELECT count(*) FROM regexp_matches(encode(pg_read_binary_file("
                            "'../log'), 'escape'), 'ERROR', 'g')"));
}

CLAIM(lost_race_for_an_entry_is_no_error_in_the_servers_log)
{
    if (in_dialect()) {
        skip();
    }
    const char *before = errors_in_the_servers_log();
    OK(add_or_replace((struct entry_version){0}));
    FAILS(TALLY_CONFLICT, add_or_replace((struct entry_version){0}));
    FAILS(TALLY_CONFLICT, add_or_replace((struct entry_version){true, 2, 0}));
    OK(add_or_replace((struct entry_version){true, 1, 0}));
    assert_string_equal(errors_in_the_servers_log(), before);
    assert_string_equal(ADMIN("SELECT count(*) FROM _tally_entries"), "1");
}
