/* What handles do when the table is restored or imported into under them. */
#include <inttypes.h>

#include "engines/dynamodb/client/keys.h"
#include "sim/run/run.h"
#include "support/test.h"

static bool expect(struct run *run, tally_status status, tally_status expected, const char *what)
{
    return status == expected || run_fail(run, "%s gave %s", what, tally_status_name(status));
}

static tally_status append_sweep(struct site *site, tally_receipt *receipt)
{
    tally_command command = input_sweep(site->run);
    return tally_append(site->store, &command, 1, NULL, receipt, &TALLY_CALL());
}

/* The backup has a transaction's reservation and items, and not its status item. */
static bool demand_abort_without_status(struct site *site)
{
    struct run *run = site->run;
    struct site writer = {.run = run, .process = process_new(&run->network)};
    tally_command command = input_sweep(run);
    tally_txn *txn = NULL;
    bool flushed = site_open(&writer, NULL, NULL) == TALLY_OK &&
                   tally_txn_begin(writer.store, NULL, &txn, NULL) == TALLY_OK &&
                   tally_txn_stage(txn, &command, 1, NULL) == TALLY_OK &&
                   tally_txn_flush(txn, NULL) == TALLY_OK;
    writer.process->dead = true;
    tally_txn_close(txn, NULL);
    tally_close(writer.store);
    layout_lose_active_status_items(run);
    return (flushed || run_fail(run, "a flush in the calm failed")) &&
           expect(run, tally_recover(site->store, NULL, NULL), TALLY_OK,
                  "a recovery without a status item") &&
           expect(run, tally_check(site->store, NULL, NULL, NULL), TALLY_OK, "the check after it");
}

/* Two batches with another's append between them. Gives the last position. */
static uint64_t stream_around_an_append(struct site *site, bool commits, tally_receipt *between)
{
    struct run *run = site->run;
    tally_event *events = world_allocate(&run->world, BUCKET_POSITIONS * sizeof *events);
    for (size_t i = 0; i < BUCKET_POSITIONS; i++) {
        events[i] = input_event(run, "Streamed", NULL, 0);
    }
    tally_command command = {.events = events, .event_count = BUCKET_POSITIONS};
    tally_txn *txn = NULL;
    tally_status status = tally_txn_begin(site->store, NULL, &txn, NULL);
    for (int batch = 0; batch < 2 && status == TALLY_OK; batch++) {
        status = batch == 0 ? TALLY_OK : append_sweep(site, between);
        status = status == TALLY_OK ? tally_txn_stage(txn, &command, 1, NULL) : status;
        status = status == TALLY_OK ? tally_txn_flush(txn, NULL) : status;
    }
    status = status == TALLY_OK && commits ? tally_txn_commit(txn, NULL, NULL) : status;
    tally_txn_close(txn, NULL);
    return expect(run, status, TALLY_OK, "a stream in the calm") ? between->last + BUCKET_POSITIONS
                                                                 : 0;
}

/* The backup has a gap item, and a sequence item from before it. */
static bool demand_positions_beyond_gaps(struct site *site)
{
    struct run *run = site->run;
    struct site fresh = {.run = run, .process = process_new(&run->network)};
    tally_receipt receipt = {0};
    stream_around_an_append(site, true, &receipt);
    uint64_t last = stream_around_an_append(site, false, &receipt);
    if (last == 0 ||
        !expect(run, tally_check(site->store, NULL, NULL, NULL), TALLY_OK, "a check of gaps")) {
        return false;
    }
    layout_skip_to(run, receipt.last + 1);
    bool sound =
        expect(run, site_open(&fresh, NULL, NULL), TALLY_OK, "opening a restored table") &&
        expect(run, tally_check(fresh.store, NULL, NULL, NULL), TALLY_DAMAGED,
               "a check of a gap above the head") &&
        expect(run, tally_recover(fresh.store, NULL, NULL), TALLY_OK, "its recovery") &&
        expect(run, append_sweep(&fresh, &receipt), TALLY_OK, "an append after its repair") &&
        (receipt.first > last ||
         run_fail(run, "position %" PRIu64 " of a gap was used", receipt.first));
    tally_close(fresh.store);
    return sound;
}

/* Appends have taken the value past all that the backup's sequence item missed. */
static bool demand_bound_of_overflow_blocks(struct site *site)
{
    layout_lose_overflow_bound(site->run);
    return expect(site->run, tally_recover(site->store, NULL, NULL), TALLY_OK, "a late recovery") &&
           expect(site->run, tally_check(site->store, NULL, NULL, NULL), TALLY_OK,
                  "the check after a late recovery");
}

bool restores_demand_refusal_and_repair(struct site *site)
{
    struct run *run = site->run;
    struct site fresh = {.run = run, .process = process_new(&run->network)};
    tally_event event = input_event(run, "A", NULL, 0);
    tally_command one = {.events = &event, .event_count = 1};
    tally_receipt last = {0};
    tally_receipt next = {0};
    if (!expect(run, append_sweep(site, &last), TALLY_OK, "an append in the calm")) {
        return false;
    }
    layout_skip_to(run, last.first);
    bool sound =
        expect(run, tally_head(site->store, &(uint64_t){0}, NULL), TALLY_DAMAGED,
               "a read by the old handle") &&
        expect(run, site_open(&fresh, NULL, NULL), TALLY_OK, "opening a restored table") &&
        expect(run, tally_check(fresh.store, NULL, NULL, NULL), TALLY_DAMAGED, "its check") &&
        (world_one_in(&run->world, 2)
             ? expect(run, tally_append(fresh.store, &one, 1, NULL, NULL, NULL), TALLY_DAMAGED,
                      "an append over its events")
             : expect(run, tally_recover(fresh.store, NULL, NULL), TALLY_OK, "its recovery")) &&
        expect(run, append_sweep(&fresh, &next), TALLY_OK, "an append after its repair") &&
        expect(run, tally_check(fresh.store, NULL, NULL, NULL), TALLY_OK, "its second check") &&
        (next.first > last.last ||
         run_fail(run, "position %" PRIu64 " was used twice", next.first)) &&
        demand_bound_of_overflow_blocks(&fresh) && demand_abort_without_status(&fresh) &&
        demand_positions_beyond_gaps(&fresh);
    tally_close(fresh.store);
    return sound;
}

struct import {
    struct site site;
    struct decoder input;
    tally_status status;
};

static void run_import(void *context)
{
    struct import *import = context;
    import->status =
        tally_import(import->site.store, test_read_from_decoder, &import->input, NULL, NULL);
}

/* An acknowledged increment comes wholly before the import, which is then refused, or after it. */
bool restores_demand_counting(struct site *counter, const struct buffer *export, int64_t imported)
{
    struct run *run = counter->run;
    struct import import = {.site = {.run = run, .process = process_new(&run->network)},
                            .input = decoder_of(buffer_slice(export))};
    if (!expect(run, site_open(&import.site, NULL, NULL), TALLY_OK, "opening")) {
        return false;
    }
    counter->process->slowness_us = world_between(&run->world, 0, 6 * run->network.slowest_us);
    struct fiber *fiber = fiber_start(&run->world, run_import, &import);
    fiber_sleep(world_between(&run->world, 0,
                              (4 << world_below(&run->world, 4)) * run->network.slowest_us));
    int64_t value = 0;
    tally_status status = world_one_in(&run->world, 4)
                              ? tally_counter_current(counter->store, "usual", &value, NULL)
                              : TALLY_BUSY;
    bool saw_import = status == TALLY_OK && value != 0;
    if (saw_import && tally_head(import.site.store, &(uint64_t){0}, NULL) != TALLY_OK) {
        run_fail(run, "a counter of an unfinished import was read");
    }
    status = tally_counter_next(counter->store, "usual", 1, &value, NULL);
    fiber_join(fiber);
    tally_close(import.site.store);
    int64_t due = import.status == TALLY_OK ? imported + 1 : 1;
    return status != TALLY_OK || value == due ||
           run_fail(run, "a counter gave %" PRId64 " beside an import, not %" PRId64, value, due);
}
