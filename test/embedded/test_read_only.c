/* Stores that can be read and not written. */
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "embedded/accidents.h"

#define FUSE_MAGIC 0x65735546
#define NINE_P_MAGIC 0x01021997
#define NFS_MAGIC 0x6969

static const char *make_store(const char *path)
{
    return grow_store(path, 1);
}

static void read_but_fail_to_write(const char *path)
{
    tally_store *usual = store;
    obey_permissions(true);
    store = open_store(path);
    assert_read("x", NULL, "A x");
    OK(tally_check(store, NULL, NULL, &call));
    struct buffer backup = {0};
    OK(tally_export(store, test_write_to_buffer, &backup, NULL, &call));
    assert_contains(buffer_text(&backup), "\"A\"");
    buffer_free(&backup);
    FAILS(TALLY_IO, append_if("B", NULL));
    assert_contains(call.message, "is read-only");
    release(store);
    store = usual;
}

CLAIM(file_that_is_read_only_can_be_read_and_later_made_writable)
{
    const char *path = make_store(other_url());
    chmod(path, 0400);
    read_but_fail_to_write(path);
    chmod(path, 0600);
    store = open_store(path);
    append("B");
    obey_permissions(false);
}

CLAIM(file_that_is_read_only_is_summarized_from_where_its_owner_stopped)
{
    const char *path = other_url();
    tally_summary *summary = NULL;
    store = open_store(path);
    OK(APPEND(NULL, bulk("A", 300, 8)));
    OK(tally_stats(store, &TALLY_STATS_OPTIONS(.limit = 100), &summary, &call));
    tally_summary_free(summary);
    release(store);

    chmod(path, 0400);
    obey_permissions(true);
    store = open_store(path);
    for (uint64_t events = 200; events <= 300; events += 100) {
        OK(tally_stats(store, &TALLY_STATS_OPTIONS(.limit = 100), &summary, &call));
        assert_int_equal(summary->events, events);
        tally_summary_free(summary);
    }
    uint64_t count = 0;
    OK(tally_count(store, NULL, READ(.since = "2020-01-01"), &count, &call));
    assert_int_equal(count, 300);
    obey_permissions(false);
}

CLAIM(folder_that_is_read_only_can_be_read)
{
    const char *folder = fresh_folder();
    const char *path = make_store(text("%s/odd ?#%%41", folder));
    chmod(path, 0400);
    chmod(folder, 0500);
    read_but_fail_to_write(path);
    chmod(folder, 0700);
    obey_permissions(false);
}

CLAIM(file_that_is_read_only_to_us_never_hides_what_its_owner_has_written)
{
    const char *path = make_store(other_url());
    chmod(path, 0400);
    obey_permissions(true);
    tally_store *early = open_store(path);
    obey_permissions(false);
    chmod(path, 0600);
    store = open_store(path);
    append("B x");
    FAILS(TALLY_IO, tally_head(early, &(uint64_t){0}, &call));
    assert_contains(call.message, "open it again");

    chmod(path, 0400);
    obey_permissions(true);
    tally_store *late = open_store(path);
    obey_permissions(false);
    append("C x");
    assert_string_equal(found_words(read_from(late, query("x"), NULL)), "A x | B x | C x");
}

CLAIM(file_that_is_forbidden_says_so)
{
    const char *path = make_store(other_url());
    chmod(path, 0);
    obey_permissions(true);
    tally_status status = try_open(path);
    obey_permissions(false);
    FAILS(TALLY_IO, status);
    assert_contains(call.message, "Permission denied");
}

CLAIM(file_that_is_writable_in_a_read_only_folder_can_be_read_even_after_a_crash)
{
    for (int crashed = 0; crashed < 2; crashed++) {
        const char *folder = fresh_folder();
        const char *path = text("%s/store", folder);
        store_copy(crashed ? crash_store(fresh_path(), 1) : make_store(fresh_path()), path);
        chmod(path, 0644);
        chmod(folder, 0555);
        read_but_fail_to_write(path);
        assert_contains(call.message, "folder");
        chmod(folder, 0700);
        obey_permissions(false);
    }
}

CLAIM(file_that_is_read_only_can_be_read_after_a_crash_and_then_follows_its_owner)
{
    const char *path = crash_store(fresh_path(), 1);
    chmod(path, 0400);
    read_but_fail_to_write(path);
    tally_store *reader = open_store(path);
    obey_permissions(false);
    chmod(path, 0600);
    grow_store(path, 1);
    assert_int_equal(read_from(reader, NULL, NULL).count, 2);
}

/* The limit refuses the -shm file its size, as a full disk does. */
CLAIM(store_on_a_full_disk_can_be_read_even_after_a_crash)
{
    for (int crashed = 0; crashed < 2; crashed++) {
        const char *path = fresh_path();
        store_copy(crashed ? crash_store(fresh_path(), 1) : make_store(fresh_path()), path);
        struct rlimit usual;
        getrlimit(RLIMIT_FSIZE, &usual);
        signal(SIGXFSZ, SIG_IGN);
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, usual.rlim_max});
        tally_store *opened = NULL;
        tally_status status = tally_open(path, NULL, &opened, &call);
        status = status == TALLY_OK ? tally_check(opened, NULL, NULL, &call) : status;
        struct buffer backup = {0};
        if (status == TALLY_OK) {
            status = tally_export(opened, test_write_to_buffer, &backup, NULL, &call);
        }
        setrlimit(RLIMIT_FSIZE, &usual);
        OK(status);
        assert_contains(buffer_text(&backup), "\"A\"");
        buffer_free(&backup);
        FAILS(TALLY_IO, append_to(opened, 1));
        assert_contains(call.message, "its disk was full");
        tally_close(opened);
        assert_true(crashed || !(exists(path, "-wal") || exists(path, "-shm")));
        assert_int_equal(sound_head(grow_store(path, 1)), 2);
    }
}

#ifdef TALLY_TEST_STATFS
#include <mntent.h>
#include <sys/statfs.h>

static uint32_t system_magic;
static const char *mounts;

/* These stand in for the C library's in this program. */
int statfs(const char *path, struct statfs *info)
{
    *info = (struct statfs){.f_type = system_magic};
    return 0;
}

FILE *setmntent(const char *path, const char *mode)
{
    return fmemopen((void *)mounts, strlen(mounts), "r");
}

CLAIM(network_file_system_is_refused_but_for_reading_a_closed_store)
{
    const char *closed = make_store(fresh_path());
    const char *crashed = crash_store(fresh_path(), 1);
    const char *missing = fresh_path();
    system_magic = NFS_MAGIC;
    tally_status of_crashed = try_open(crashed);
    tally_status of_missing = try_open(missing);
    tally_store *opened = open_store(closed);
    system_magic = 0;
    assert_int_equal(of_crashed, TALLY_UNSUPPORTED);
    assert_int_equal(of_missing, TALLY_UNSUPPORTED);
    assert_false(exists(missing, ""));
    assert_int_equal(read_from(opened, NULL, NULL).count, 1);
    FAILS(TALLY_IO, append_to(opened, 1));
    assert_contains(call.message, "network file system (NFS)");
}

CLAIM(fuse_and_9p_are_refused_where_they_reach_another_machine)
{
    static const struct {
        const char *source;
        const char *type_and_options;
        uint32_t magic;
        tally_status status;
    } cases[] = {
        {"me@host:", "fuse.sshfs rw", FUSE_MAGIC, TALLY_UNSUPPORTED},
        {"bucket", "fuse.gcsfuse rw", FUSE_MAGIC, TALLY_UNSUPPORTED},
        {"mountpoint-s3", "fuse rw", FUSE_MAGIC, TALLY_UNSUPPORTED},
        {"192.0.2.1", "9p rw,trans=tcp", NINE_P_MAGIC, TALLY_UNSUPPORTED},
        {"drvfs", "9p rw,trans=virtio", NINE_P_MAGIC, TALLY_OK},
        {"host", "virtiofs rw", FUSE_MAGIC, TALLY_OK},
        {"overlay", "fuse.fuse-overlayfs rw", FUSE_MAGIC, TALLY_OK},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *folder = realpath(fresh_folder(), ARRAY(char, PATH_MAX));
        mounts = text("root / fuse.s3fs rw 0 0\n%s %s %s 0 0\nother %s/st fuse.s3fs rw 0 0\n",
                      cases[i].source, folder, cases[i].type_and_options, folder);
        system_magic = cases[i].magic;
        tally_status status = try_open(text("%s/store", folder));
        system_magic = 0;
        assert_int_equal(status, cases[i].status);
    }
}
#endif
