/* A table written in format 1 opens whole, for ever. */
#include <zlib.h>

#include "dynamodb/specimen.h"
#include "dynamodb/tap.h"

#include "contract/upgrade.h"

static void load_specimen(void)
{
    gzFile file = gzopen(SPECIMEN_FILE, "rb");
    assert_non_null(file);
    char *line = ARRAY(char, MIB);
    while (gzgets(file, line, MIB) != NULL) {
        service_call(store_url(), "PutItem", text("'Item':%s", line));
    }
    assert_int_equal(gzclose(file), Z_OK);
    for (const char *kind = "_EPIGTLMCKR"; *kind != '\0'; kind++) {
        assert_true(count_items(*kind) > 0);
    }
}

TAPPED(table_of_format_1_opens_whole)
{
    load_specimen();
    tally_recovery recovery;
    OK(tally_recover(tap_open()->store, &recovery, &call));
    assert_int_equal(recovery.appends_settled, 3);
    assert_int_equal(recovery.transactions_cleaned, 1);
    assert_int_equal(recovery.items_removed, 6);
    assert_int_equal(recovery.locks_released, 2);

    assert_log("Imported x | Keyed x é | Keyed y | Big z | Unclosed x");
    assert_read("x", READ(.backwards = true), "Unclosed x | Keyed x é | Imported x");
    assert_int_equal(read_events("Imported", NULL).events[0].position, SPECIMEN_IMPORTED_AT);
    assert_found(read_events("Keyed", NULL), specimen_keyed());
    assert_found(read_events("Big z", NULL), specimen_big());
    OK(APPEND(KEY("k"), specimen_keyed()));
    assert_true(receipt.repeated);
    assert_int_equal(counter_next("invoice", 1), SPECIMEN_COUNT + 1);
    assert_string_equal(checkpoints_of(store), text("search=%d ", SPECIMEN_IMPORTED_AT));

    append("New x");
    tally_check_report report;
    OK(tally_check(store, NULL, &report, &call));
    assert_int_equal(report.events, 6);
}

static void set_format_1(const char *url)
{
    service_call(url, "UpdateItem",
                 SEQUENCE_KEY
                 ",'UpdateExpression':'SET f = :f','ExpressionAttributeValues':{':f':{'N':'1'}}");
}

static void load_recovered_specimen(void)
{
    load_specimen();
    OK(tally_recover(tap_open()->store, NULL, &call));
}

TAPPED(table_of_format_1_is_upgraded_beside_a_writer)
{
    load_recovered_specimen();
    assert_upgrades_beside_a_writer(store_url());
}

/* One request raises the format. */
TAPPED(table_of_format_1_survives_an_upgrade_that_is_denied_lost_or_late)
{
    load_recovered_specimen();
    const char *before = export_text(open_as_it_is(store_url()));
    tally_open_options initialize = TALLY_OPEN_OPTIONS(.initialize = true);
    tally_store *opened = NULL;
    OK(store_open_on(&tap_read_only(tap_open())->host, store_url(), &initialize, &opened, &call));
    FAILS(TALLY_NOT_READY, tally_counter_delete(opened, "invoice", &call));
    tally_close(opened);

    const enum tap_action deaths[] = {DIE_BEFORE, DIE_AFTER};
    for (size_t i = 0; i < COUNT_OF(deaths); i++) {
        set_format_1(store_url());
        struct tap *tap = tap_open();
        struct rule *upgrade =
            tap_rule(tap, (struct rule){.operation = "UpdateItem", .action = deaths[i]});
        assert_int_not_equal(store_open_on(&tap->host, store_url(), &initialize, &opened, &call),
                             TALLY_OK);
        assert_upgrade_can_be_finished(store_url(), before);
        tap_deliver_late(upgrade);
        assert_string_equal(export_text(store), before);
    }
}

CLAIM(table_of_format_1_imports_keys_only_after_an_upgrade)
{
    const char *url = other_url();
    release(open_store(url));
    set_format_1(url);
    assert_keys_are_imported_only_after_an_upgrade(url);
}

/* Release 0.1.0 may be reading it, and knows no announcements. */
TAPPED(large_writer_in_format_1_locks_every_tag)
{
    set_format_1(store_url());
    struct tap *tap = tap_open();
    tap_begin(tap, "A x y", NULL);
    assert_int_equal(count_items('L'), 2);
    assert_int_equal(count_items('A'), 0);
}

CLAIM(attribute_that_is_unknown_is_refused)
{
    service_call(store_url(), "UpdateItem",
                 SEQUENCE_KEY
                 ",'UpdateExpression':'SET y = :x','ExpressionAttributeValues':{':x':{'N':'1'}}");
    FAILS(TALLY_UNSUPPORTED, tally_head(store, &(uint64_t){0}, &call));
    assert_contains(call.message, "upgrade Tally");
}
