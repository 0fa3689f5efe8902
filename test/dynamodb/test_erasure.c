/* Erasure of what large transactions wrote, or left behind. */
#include "contract/digests.h"
#include "dynamodb/tap.h"

/* Last, as the suite's own header is. */
#include "contract/backups.h"

#define CHUNKS "BatchWriteItem", "\"E0#"

/* The caller closes it. */
static tally_txn *write_secret(struct tap *tap)
{
    tally_txn *txn = NULL;
    OK(tally_txn_begin(tap->store, NULL, &txn, &call));
    OK(STAGE(txn, bulk("A ada", 1, 8)));
    OK(tally_txn_flush(txn, &call));
    return txn;
}

TAPPED(digest_is_erased_however_many_events_came_between_the_batches)
{
    struct call inner;
    struct append stream;
    tally_store *writer = tap_open()->store;
    OK(store_enter(writer, &inner, &call));
    OK(append_begin(&stream, writer, KEY("k"), &inner));
    stream.holds_back = false;
    OK(append_stage(&stream, COMMANDS(bulk("A", 1, 1), bulk("A ada", 1, 8)), &inner));
    while (stream.stream == NULL) {
        OK(append_stage(&stream, COMMANDS(bulk("A", 1, 700000)), &inner));
    }
    OK(APPEND(NULL, bulk("Other", 3 * SCATTER_MARGIN, 1)));
    OK(append_commit(&stream, &inner));
    append_end(&stream, &inner);
    store_leave(&inner, TALLY_OK, &call);

    assert_true(has_digest(store, "k"));
    OK(erase_payloads(writer, "ada"));
    assert_false(has_digest(store, "k"));
}

TAPPED(erasure_that_a_late_batch_could_undo_is_not_recorded_and_holds_up_no_other)
{
    tap_date_us = host_system.wall_us(&host_system);
    struct tap *tap = tap_open();
    struct rule *late = tap_rule(tap, (struct rule){CHUNKS, .action = HOLD});
    tally_txn *txn = write_secret(tap);
    OK(commit(txn));
    tally_txn_close(txn, NULL);
    assert_int_equal(late->applied, 1);
    OK(APPEND(NULL, bulk("A bob", 1, 8)));

    uint64_t before = head();
    FAILS(TALLY_BUSY, erase_payloads(tap->store, "ada"));
    assert_contains(call.message, "nothing was erased");
    assert_int_equal(head(), before);
    OK(erase_payloads(tap->store, "bob"));

    tap_date_us += 21 * 60 * SECOND_US;
    OK(erase_payloads(tap->store, "ada"));
    assert_null(read_events("ada", NULL).events[0].data);
}

TAPPED(late_batch_of_an_import_holds_up_the_erasure_of_no_small_append)
{
    tally_store *original = open_store("memory:");
    OK(tally_append(original, COMMANDS(bulk("A ada", 1, 8)), NULL, NULL, &call));
    tap_date_us = host_system.wall_us(&host_system);
    struct tap *tap = tap_open();
    tap_rule(tap, (struct rule){"BatchWriteItem", "\"E1#", .action = HOLD});
    OK(import_backup(tap->store, backup_of(original, NULL), NULL));
    OK(APPEND(NULL, bulk("A bob", 1, 8)));
    OK(APPEND(NULL, bulk("A bob", 1, 8)));

    FAILS(TALLY_BUSY, erase_payloads(tap->store, "ada"));
    OK(erase_payloads(tap->store, "bob"));
}

CLAIM(erasure_in_a_continuation_removes_the_parts_and_copies_that_imports_wrote)
{
    tally_store *original = open_store("memory:");
    for (uint64_t after = 0; after <= 3; after += 3) {
        OK(tally_append(original,
                        COMMANDS(bulk("A ada large", 1, 20000), bulk("A ada small", 1, 8),
                                 bulk("A bob large", 1, 20000)),
                        NULL, NULL, &call));
        OK(import_backup(store, backup_of(original, after == 0 ? NULL : AFTER(after)), NULL));
    }
    assert_int_equal(count_items('P'), 4);
    OK(erase_payloads(original, "ada"));
    OK(import_backup(store, backup_of(original, AFTER(6)), NULL));

    assert_int_equal(count_items('P'), 2);
    struct found small = read_events("small", NULL);
    assert_int_equal(small.count, 2);
    assert_null(small.events[0].data);
    assert_null(small.events[1].data);
    assert_int_equal(read_events("bob", NULL).events[1].data_size, 20000);
    OK(tally_check(store, NULL, NULL, &call));
}

static void recover_patiently(void)
{
    OK(tally_recover(tap_open()->store, NULL, &call));
    assert_int_equal(count_items('M'), 0);
}

TAPPED(writer_that_thaws_after_a_recovery_removes_what_it_then_wrote)
{
    struct tap *tap = tap_open();
    struct rule *frozen = tap_rule(tap, (struct rule){CHUNKS, .before = recover_patiently});
    tally_txn *txn = write_secret(tap);
    assert_int_equal(frozen->applied, 1);
    assert_int_not_equal(commit(txn), TALLY_OK);
    tally_txn_close(txn, NULL);
    assert_int_equal(count_items('E') + count_items('I'), 0);
}

TAPPED(late_batch_of_an_aborted_append_is_removed_by_the_next_erasure)
{
    struct tap *tap = tap_open();
    struct rule *late = tap_rule(tap, (struct rule){CHUNKS, .action = HOLD});
    tally_txn_close(write_secret(tap), NULL);
    assert_int_equal(count_items('E') + count_items('L'), 0);
    tap_deliver_late(late);
    assert_int_equal(count_items('E'), 1);

    OK(APPEND(NULL, bulk("A ada", 1, 8)));
    OK(erase_payloads(tap->store, "ada"));
    assert_int_equal(count_items('E'), 2); /* the append that was made again, and the record */
    assert_int_equal(count_items('M'), 0);
}
