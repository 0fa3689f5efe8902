/* One file, many processes. */
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "contract/suite.h"
#include "support/files.h"

/* Runs `run` in `count` processes at once, each with a handle of its own on `path`, which this
 * process must not have open. Then `finish` gives their racers. */
struct rivals {
    struct racer *racers;
    size_t count;
};

static struct rivals start(const char *path, size_t count, tally_status (*run)(struct racer *))
{
    struct racer *racers = mmap(NULL, count * sizeof *racers, PROT_READ | PROT_WRITE,
                                MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int gate[2];
    assert_int_equal(pipe(gate), 0);
    for (size_t i = 0; i < count; i++) {
        struct racer *racer = &racers[i];
        *racer = (struct racer){i, .call = TALLY_CALL()};
        if (fork() == 0) {
            close(gate[1]);
            ssize_t opened = read(gate[0], &(char){0}, 1);
            racer->status = tally_open(path, NULL, &racer->store, &racer->call);
            racer->status = racer->status == TALLY_OK ? run(racer) : racer->status;
            tally_close(racer->store);
            _exit((int)opened);
        }
    }
    close(gate[0]);
    close(gate[1]);
    return (struct rivals){racers, count};
}

static struct racer *finish(struct rivals rivals)
{
    for (size_t i = 0; i < rivals.count; i++) {
        int ending = -1;
        wait(&ending);
        assert_int_equal(ending, 0);
    }
    size_t size = rivals.count * sizeof *rivals.racers;
    struct racer *racers = memcpy(ARRAY(struct racer, rivals.count), rivals.racers, size);
    munmap(rivals.racers, size);
    return racers;
}

static tally_status take_a_number(struct racer *racer)
{
    return tally_counter_next(racer->store, "n", 1, &racer->value, &racer->call);
}

CLAIM(processes_that_create_a_store_together_each_get_their_own_number)
{
    for (int round = 0; round < 3; round++) {
        struct racer *racers = finish(start(other_url(), 25, take_a_number));
        assert_all_ok(racers, 25);
        uint32_t given = 0;
        for (size_t i = 0; i < 25; i++) {
            given |= UINT32_C(1) << (racers[i].value - 1);
        }
        assert_int_equal(given, (1 << 25) - 1);
    }
}

/* The child ends without a close, so its commit is in the write-ahead log alone. */
CLAIM(a_child_that_opens_its_parents_store_keeps_its_commits_when_the_parent_closes)
{
    const char *path = other_url();
    tally_store *parents = NULL;
    assert_ok(tally_open(path, NULL, &parents, &call), call);
    int channel[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, channel), 0);
    if (fork() == 0) {
        tally_store *own = NULL;
        _exit(tally_open(path, NULL, &own, NULL) != TALLY_OK || write(channel[1], "", 1) != 1 ||
              read(channel[1], &(char){0}, 1) != 1 ||
              tally_counter_reset(own, "n", 7, NULL) != TALLY_OK);
    }
    close(channel[1]);
    assert_int_equal(read(channel[0], &(char){0}, 1), 1);
    tally_close(parents);
    assert_int_equal(write(channel[0], "", 1), 1);
    close(channel[0]);
    int ending = -1;
    wait(&ending);
    assert_int_equal(ending, 0);

    assert_int_equal(finish(start(path, 1, take_a_number))->value, 8);
}

static tally_status claim_the_name(struct racer *racer)
{
    return racer_append(racer, command("Claimed name", unless("name", 0)));
}

CLAIM(processes_under_one_condition_have_one_winner)
{
    assert_int_equal(winners(finish(start(other_url(), 10, claim_the_name)), 10, TALLY_CONFLICT),
                     1);
}

#define SEATS 30

/* Every seat comes with enough events that the index changes under the rivals' feet. */
static tally_status claim_every_seat(struct racer *racer)
{
    for (size_t seat = 0; seat < SEATS; seat++) {
        tally_command claim = bulk(text("Claimed s%zu", seat), 1500, 8);
        claim.condition = unless(text("s%zu", seat), 0);
        tally_status status = racer_append(racer, claim);
        if (status != TALLY_OK && status != TALLY_CONFLICT) {
            return status;
        }
    }
    return TALLY_OK;
}

CLAIM(processes_see_what_the_others_have_indexed_and_a_subscriber_sees_it_all)
{
    const char *path = other_url();
    struct rivals rivals = start(path, 3, claim_every_seat);
    store = open_store(path);
    tally_subscription *subscription = subscribe("Claimed", NULL);
    for (uint64_t seen = 0; seen < SEATS * 1500;) {
        const tally_event *next = NULL;
        int64_t asked_ms = now_ms();
        OK(tally_subscription_next(subscription, PATIENCE_MS, &next, &call));
        assert_true(next != NULL || now_ms() - asked_ms < PATIENCE_MS);
        if (next != NULL) {
            assert_int_equal(strtoull(next->tags[0] + 1, NULL, 10), seen / 1500);
            assert_int_equal(next->position, ++seen);
        }
    }
    assert_all_ok(finish(rivals), 3);
    assert_int_equal(head(), SEATS * 1500);
}

static tally_status append_impatiently(struct racer *racer)
{
    racer->call.timeout_ms = 20;
    return racer_append(racer, command("Late", NULL));
}

CLAIM(writer_that_is_stuck_makes_writes_busy_and_holds_up_no_read)
{
    append("A x");
    sqlite3 *stuck = store_hold(store_url(), "BEGIN IMMEDIATE");
    assert_int_equal(winners(race(8, append_impatiently, NULL), 8, TALLY_BUSY), 0);
    call = TALLY_CALL(.timeout_ms = 20);
    FAILS(TALLY_BUSY, append_if("Late", NULL));
    assert_contains(call.message, "another process is writing");
    call = TALLY_CALL(.cancelled = cancel_after, .context = &(int){2});
    FAILS(TALLY_CANCELLED, append_if("Late", NULL));

    call = TALLY_CALL();
    reopen();
    assert_read("x", NULL, "A x");
    OK(tally_check(store, NULL, NULL, &call));
    sqlite3_close(stuck);
    append("B");
    assert_log("A x | B");
}

static size_t log_file_bytes(void)
{
    struct stat info;
    assert_int_equal(stat(text("%s-wal", store_url()), &info), 0);
    return (size_t)info.st_size;
}

static void append_megabytes(size_t count)
{
    tally_event *large = event("Large");
    set_bytes(large, TALLY_MAX_PAYLOAD_BYTES);
    for (size_t i = 0; i < count; i++) {
        OK(append_event(large));
    }
}

CLAIM(write_ahead_log_stays_short_beside_an_open_cursor_and_subscription)
{
    append("A x | A x");
    tally_cursor *cursor = open_cursor("x", NULL);
    subscribe("x", NULL);
    append_megabytes(40);
    assert_true(log_file_bytes() < 30 * MIB);
    assert_int_equal(drain(cursor).count, 2);
}

CLAIM(reader_that_is_stuck_holds_up_no_write)
{
    sqlite3 *stuck = store_hold(store_url(), "BEGIN; SELECT count(*) FROM log");
    append_megabytes(12);
    sqlite3_close(stuck);
    assert_int_equal(head(), 12);
}

CLAIM(stream_names_the_temporary_folder_that_it_cannot_use)
{
    const char *usual = getenv("TMPDIR");
    usual = text("%s", usual == NULL ? "" : usual);
    const char *missing = other_url();
    setenv("TMPDIR", missing, 1);
    tally_txn *txn = begin(NULL);
    STAGE(txn, command("A", NULL));
    tally_status status = tally_txn_flush(txn, &call);
    setenv("TMPDIR", usual, 1);
    FAILS(TALLY_IO, status);
    assert_contains(call.message, text("%s (TMPDIR): No such file", missing));
    assert_log("");
}
