/* From format 1 to format 2. */
#include <stdio.h>

#include "sql/proxy.h"
#include "sql/sql_suite.h"

#include "contract/upgrade.h"

const char *load_specimen(int format)
{
    FILE *file = fopen(text(SPECIMEN_FOLDER "/format-%d.sql", format), "re");
    assert_non_null(file);
    char *script = ARRAY(char, MIB);
    assert_in_range(fread(script, 1, MIB, file), 1, MIB - 1);
    fclose(file);
    const char *url = other_url();
    admin_run(url, text("CREATE SCHEMA %.21s; %s", strstr(url, "test_"), script));
    return url;
}

CLAIM(format_1_is_upgraded_beside_a_writer)
{
    assert_upgrades_beside_a_writer(load_specimen(1));
}

CLAIM(format_1_imports_keys_only_after_an_upgrade)
{
    const char *url = load_specimen(1);
    admin_run(url, "TRUNCATE _blocks_counters, _tally_checkpoints, _tally_chunks, _tally_postings;"
                   " UPDATE _tally_log SET head = 0");
    assert_keys_are_imported_only_after_an_upgrade(url);
}

static bool once_struck(void *context)
{
    return proxy_has_struck();
}

/* The client hears no more from each statement on that changes something, and gives up. */
CLAIM(format_1_survives_an_upgrade_that_stops_at_any_step)
{
    const char *const steps[] = {"erasures BIGINT",    "stager_id BIGINT",        "until_ms BIGINT",
                                 "staged_from BIGINT", "TYPE TEXT COLLATE \"C\"", "TO postgres",
                                 "AND format = 1"};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        const char *url = load_specimen(1);
        tally_store *old = open_as_it_is(url);
        const char *before = export_text(old);
        release(old);
        const char *step = strcmp(steps[i], "TO postgres") == 0
                               ? text("TO %s", admin_run(url, "SELECT quote_ident(user)"))
                               : steps[i];
        const char *by_proxy = proxy_start(url);
        proxy_arm(PROXY_STALL, 1, "PQ", step);
        tally_call giving_up = TALLY_CALL(.cancelled = once_struck);
        tally_store *opened = NULL;
        tally_status status =
            tally_open(by_proxy, &TALLY_OPEN_OPTIONS(.initialize = true), &opened, &giving_up);
        assert_status(status, TALLY_CANCELLED, giving_up);
        assert_true(proxy_disarm());
        proxy_stop();
        assert_string_equal(admin_run(url, "SELECT format FROM _tally_log"), "1");
        assert_upgrade_can_be_finished(url, before);
    }
}

CLAIM(format_1_is_upgraded_only_by_its_owner_and_keeps_its_grants)
{
    const char *url = load_specimen(1);
    const char *role = text("%.21s", strstr(url, "test_"));
    admin_run(url, text("CREATE ROLE %s LOGIN PASSWORD 'test'; GRANT USAGE ON SCHEMA %s TO %s;"
                        " GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA %s TO %s",
                        role, role, role, role, role));
    tally_store *application = open_store(text("%s&user=%s&password=test", url, role));
    tally_counter_options key = TALLY_COUNTER_OPTIONS(.key = "k");
    int64_t value = 0;
    FAILS(TALLY_NOT_READY, tally_counter_add(application, "invoices", 1, &key, &value, &call));
    OK(tally_sql_migrate(url, NULL, NULL, &call));
    OK(tally_counter_add(application, "invoices", 1, &key, &value, &call));
    assert_int_equal(value, 42);
    OK(tally_counter_delete(application, "invoices", &call));
}
