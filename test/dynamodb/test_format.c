/* A table written in format 1 opens whole, for ever. */
#include <zlib.h>

#include "dynamodb/specimen.h"
#include "dynamodb/tap.h"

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
