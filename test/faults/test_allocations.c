/* Each kind of call has its first allocation fail, then in a new copy of the store its second, and
 * so on until it gets through. It must say that memory ran out, leak nothing, and leave a handle
 * that works and a store that holds what it said. */
#include <openssl/crypto.h>

#include "faults/disk.h"
#include "faults/heap.h"
#include "faults/scene.h"

#define WRITER 1

struct trial {
    char path[TEST_PATH_BYTES];
    struct ledger *ledger;
    tally_store *store;
    tally_call call;
    struct buffer backup;
    size_t step;
};

struct subject {
    const char *name;
    tally_status (*run)(struct trial *trial);
    size_t step;
    size_t bulk_events; /* of the steps that the store starts with */
    bool starts_empty;
    bool writes_off_the_ledger;
};

static tally_status create(struct trial *trial)
{
    tally_close(trial->store);
    store_remove(trial->path);
    return tally_open(trial->path, NULL, &trial->store, &trial->call);
}

static tally_status take_step(struct trial *trial)
{
    return ledger_step(trial->ledger, trial->store, WRITER, trial->step, &trial->call);
}

static tally_status repeat_keyed_step(struct trial *trial)
{
    return ledger_step(trial->ledger, trial->store, 0, STEP_KEYED, &trial->call);
}

static tally_status append_json(struct trial *trial)
{
    tally_event event = {"A", .data = "{\"a\": [1, \"\\n\"]}", 16, .metadata = "12.5", 4};
    tally_condition no_b = {{&(tally_query_item){(const char *[]){"B"}, 1}, 1}, 0};
    tally_command commands[20];
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        commands[i] = (tally_command){&event, 1, &no_b};
    }
    return tally_append(trial->store, commands, COUNT_OF(commands), NULL, NULL, &trial->call);
}

static const tally_query_item odd_thirds = {(const char *[]){"Odd"}, 1, (const char *[]){"third=1"},
                                            1};

static void zero(void *count)
{
    *(size_t *)count = 0;
}

static tally_status count_event(void *count, const tally_event *event)
{
    ++*(size_t *)count;
    return TALLY_OK;
}

/* A call that succeeds must not have dropped an event on the way. */
static tally_status all_counted(const struct trial *trial, tally_status status, size_t count)
{
    size_t expected = 0;
    for (size_t step = 0; step < STEP_KINDS; step++) {
        expected += (ledger_step_events(trial->ledger, step) + 4) / 6;
    }
    return status == TALLY_OK && count != expected ? TALLY_DAMAGED : status;
}

static tally_status propose(void *context, tally_proposal *proposal)
{
    return tally_proposal_add(proposal, &(tally_event){"Decided"});
}

static tally_status encode_count(void *count, const void **bytes, size_t *size)
{
    *bytes = count;
    *size = sizeof(size_t);
    return TALLY_OK;
}

static tally_status decode_count(void *count, const void *bytes, size_t size)
{
    memcpy(count, bytes, size);
    return TALLY_OK;
}

static tally_status decide(struct trial *trial)
{
    size_t counts[2] = {0};
    tally_projection projections[] = {{{&odd_thirds, 1}, &counts[0], zero, count_event},
                                      {{&odd_thirds, 1}, &counts[1], zero, count_event}};
    tally_projection_options options[] = {
        TALLY_PROJECTION_OPTIONS(.snapshot = "v1", .encode = encode_count, .decode = decode_count),
        TALLY_PROJECTION_OPTIONS()};
    tally_status status = tally_fold(trial->store, projections, options, 1, NULL, &trial->call);
    if (status == TALLY_OK) {
        status = tally_decide(trial->store,
                              &TALLY_DECISION(.projections = projections, .projection_count = 2,
                                              .projection_options = options, .decide = propose),
                              NULL, &trial->call);
    }
    return all_counted(trial, all_counted(trial, status, counts[0]), counts[1]);
}

static tally_status run_projection(struct trial *trial)
{
    size_t count = 0;
    tally_runner runner =
        TALLY_RUNNER(.checkpoint = "p", .query = {&odd_thirds, 1}, .context = &count,
                     .handle = count_event, .until_caught_up = true);
    tally_status status = tally_run(trial->store, &runner, &trial->call);
    return all_counted(trial, status, count);
}

/* Each call takes up the snapshot of the one before. */
static tally_status summarize(struct trial *trial)
{
    tally_summary *summary = NULL;
    uint64_t count = 0;
    tally_status status =
        tally_stats(trial->store, &TALLY_STATS_OPTIONS(.limit = 20), &summary, &trial->call);
    tally_summary_free(summary);
    summary = NULL;
    if (status == TALLY_OK) {
        status = tally_count(trial->store, NULL, &TALLY_READ_OPTIONS(.since = "1970-01-01"), &count,
                             &trial->call);
    }
    if (status == TALLY_OK) {
        status = tally_stats(trial->store, NULL, &summary, &trial->call);
    }
    bool agree = status != TALLY_OK || (count > 0 && summary->events == count);
    tally_summary_free(summary);
    return agree ? status : TALLY_DAMAGED;
}

static tally_status check(struct trial *trial)
{
    return tally_check(trial->store, &TALLY_CHECK_OPTIONS(.rebuild_index = true), NULL,
                       &trial->call);
}

static tally_status export(struct trial *trial)
{
    struct buffer backup = {0};
    tally_status status = scene_export(trial->store, &backup, &trial->call);
    bool whole = backup.size == trial->backup.size &&
                 memcmp(backup.bytes, trial->backup.bytes, backup.size) == 0;
    buffer_free(&backup);
    return status == TALLY_OK && !whole ? TALLY_DAMAGED : status;
}

static tally_status import(struct trial *trial)
{
    return scene_import(trial->store, buffer_slice(&trial->backup), &trial->call);
}

static const struct subject subjects[] = {
    {"create", create, .starts_empty = true},
    {"guarded_append", take_step, STEP_GUARDED},
    {"counter", take_step, STEP_COUNTER},
    {"keyed_append", take_step, STEP_KEYED},
    {"repeated_append", repeat_keyed_step},
    {"stream", take_step, STEP_STREAMED},
    {"indexing_append", take_step, STEP_BULK, INDEXED_BULK_EVENTS},
    {"json_append", append_json, .writes_off_the_ledger = true},
    {"decision", decide, .writes_off_the_ledger = true},
    {"runner", run_projection},
    {"summary", summarize},
    {"check", check},
    {"indexed_check", check, .bulk_events = 2 * INDEXED_BULK_EVENTS},
    {"export", export},
    {"import", import, .starts_empty = true},
};

static const char *audit(const struct subject *subject, struct trial *trial, tally_status status)
{
    if (subject->run == import) {
        return scene_audit_import(trial->ledger, trial->path, buffer_slice(&trial->backup),
                                  status == TALLY_OK);
    }
    /* A snapshot's commit can have an unknown outcome too, which no call reports. */
    if (trial->store == NULL || status == TALLY_OUTCOME_UNKNOWN || subject->run == summarize) {
        tally_close(trial->store);
        trial->store = scene_open(trial->path);
    }
    if (subject->starts_empty) {
        scene_write(trial->ledger, trial->store, 0, STEP_KINDS);
    }
    if (subject->writes_off_the_ledger && (status == TALLY_OK || status == TALLY_OUTCOME_UNKNOWN)) {
        return tally_check(trial->store, NULL, NULL, &trial->call) == TALLY_OK
                   ? ""
                   : trial->call.message;
    }
    scene_write(trial->ledger, trial->store, WRITER + 1, 1);
    return ledger_audit(trial->ledger, trial->store);
}

/* OpenSSL does not say why it fails. */
static bool blames_memory(tally_status status, const char *message)
{
    bool says_so = strstr(message, "memory") != NULL || strstr(message, "OpenSSL") != NULL;
    return status == TALLY_NO_MEMORY ||
           (says_so && (status == TALLY_OUTCOME_UNKNOWN || status == TALLY_IO));
}

/* Returns whether an allocation failed. */
static bool try_failure(const struct subject *subject, struct trial *trial, const char *original,
                        enum heap_fault fault, uint64_t nth)
{
    store_copy(original, trial->path);
    memset(trial->ledger->entries[WRITER], 0, 2 * sizeof trial->ledger->entries[WRITER]);
    int64_t blocks = heap_blocks();
    trial->store = scene_open(trial->path);
    heap_fail(fault, nth);
    tally_status status = subject->run(trial);
    bool failed = heap_mend();
    if (status != TALLY_OK && !(failed && blames_memory(status, trial->call.message))) {
        fail_msg("allocation %zu: %s: %s", (size_t)nth, tally_status_name(status),
                 trial->call.message);
    }
    const char *finding = audit(subject, trial, status);
    tally_close(trial->store);
    OPENSSL_thread_stop(); /* frees its record of errors */
    if (finding[0] != '\0' || (nth > 0 && heap_blocks() != blocks)) {
        fail_msg("allocation %zu: %s", (size_t)nth, finding[0] != '\0' ? finding : "a leak");
    }
    return failed;
}

static void sweep(void **state)
{
    const struct subject *subject = *state;
    struct trial trial = {.ledger = ledger_create(GREATER(subject->bulk_events, 10)),
                          .call = TALLY_CALL(),
                          .step = subject->step};
    char original[TEST_PATH_BYTES];
    test_fresh_path(original);
    test_fresh_path(trial.path);
    tally_store *store = scene_open(original);
    scene_write(trial.ledger, store, 0, STEP_KINDS);
    assert_ok(scene_export(store, &trial.backup, &trial.call), trial.call);
    tally_close(store);
    if (subject->starts_empty) {
        store_remove(original);
    }

    try_failure(subject, &trial, original, HEAP_ANY, 0); /* libraries allocate some things once */
    size_t scale = subject->bulk_events > 0 ? 7 : 1;
    const size_t strides[HEAP_FAULTS] = {scale, 13 * scale, 41 * scale};
    size_t failures = 0;
    for (enum heap_fault fault = 0; fault < HEAP_FAULTS; fault++) {
        size_t stride = sweep_stride(strides[fault]);
        for (uint64_t nth = 1; try_failure(subject, &trial, original, fault, nth); nth += stride) {
            failures++;
        }
    }
    assert_true(failures > 0);
    print_message("%zu failures\n", failures);
    buffer_free(&trial.backup);
    ledger_destroy(trial.ledger);
}

int main(int argc, char **argv)
{
    struct CMUnitTest tests[COUNT_OF(subjects)];
    for (size_t i = 0; i < COUNT_OF(subjects); i++) {
        tests[i] =
            (struct CMUnitTest){subjects[i].name, sweep, .initial_state = (void *)&subjects[i]};
    }
    disk_install();
    test_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
