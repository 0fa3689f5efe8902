/* What may be at a store's path, and what the path may be. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "embedded/accidents.h"

static void assert_refused_untouched(const char *path, tally_status expected, const char *cause)
{
    struct buffer before = {0};
    struct buffer after = {0};
    file_load(path, "", &before);
    FAILS(expected, try_open(path));
    assert_contains(call.message, cause);
    assert_contains(call.message, path);
    file_load(path, "", &after);
    assert_int_equal(after.size, before.size);
    assert_memory_equal(after.bytes, before.bytes, before.size);
    assert_false(exists(path, "-wal") || exists(path, "-shm") || exists(path, "-journal"));
    buffer_free(&before);
    buffer_free(&after);
}

/* Leaves a closed store with one event. */
static const char *make_store(const char *path)
{
    return grow_store(path, 1);
}

CLAIM(open_refuses_a_file_of_another_kind_and_leaves_it_alone)
{
    for (size_t lines = 1; lines <= 1000; lines *= 10) {
        const char *path = other_url();
        file_save(path, "", slice_of_text(repeated("{\"type\":\"A\"}\n", lines)));
        assert_refused_untouched(path, TALLY_NOT_READY, "not a Tally store");
    }
}

CLAIM(open_refuses_the_database_of_another_program_and_leaves_it_alone)
{
    const char *makings[] = {"CREATE TABLE log (line)", "PRAGMA application_id = 7",
                             "PRAGMA journal_mode = WAL; PRAGMA user_version = 1"};
    for (size_t i = 0; i < COUNT_OF(makings); i++) {
        const char *path = other_url();
        store_sql(path, makings[i]);
        assert_refused_untouched(path, TALLY_NOT_READY, "not a Tally store");
    }
}

CLAIM(open_refuses_a_newer_format_and_leaves_it_alone)
{
    const char *path = make_store(other_url());
    int64_t version = store_sql(path, "PRAGMA user_version");
    store_sql(path, text("PRAGMA user_version = %" PRId64, version + 1));
    assert_refused_untouched(path, TALLY_UNSUPPORTED, "upgrade Tally");
}

CLAIM(open_makes_a_store_of_an_empty_file)
{
    const char *path = other_url();
    file_save(path, "", (struct slice){0});
    store = open_store(make_store(path));
    assert_log("A x");
}

CLAIM(open_names_what_is_wrong_with_a_path)
{
    const char *folder = fresh_folder();
    FAILS(TALLY_INVALID, try_open(folder));
    assert_contains(call.message, "a folder");
    FAILS(TALLY_IO, try_open(text("%s/missing/store", folder)));
    assert_contains(call.message, "No such file or directory");
    FAILS(TALLY_IO, try_open(text("%s/store", store_url())));
    assert_contains(call.message, "Not a directory");
    FAILS(TALLY_IO, try_open(text("%s/%s", folder, repeated("n", 300))));
    assert_contains(call.message, "File name too long");

    const char *pipe = text("%s/pipe", folder);
    assert_int_equal(mkfifo(pipe, 0600), 0);
    FAILS(TALLY_INVALID, try_open(pipe));
}

static const char *enter(const char *folder)
{
    char *before = getcwd(ARRAY(char, TEST_PATH_BYTES), TEST_PATH_BYTES);
    assert_int_equal(chdir(folder), 0);
    return before;
}

CLAIM(path_is_taken_to_the_letter_and_a_closed_store_is_that_one_file)
{
    const char *names[] = {":memory:", "file:a?mode=ro", "b c'\"%41#?",
                           "дневник",  "new\nline",      "-d",
                           "e:f",      "latin\xe9"};
    const char *home = enter(fresh_folder());
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        make_store(text("./%s", names[i]));
        assert_false(exists(names[i], "-wal") || exists(names[i], "-shm"));
        assert_int_equal(rename(names[i], text("%zu", i)), 0);
        store = open_store(text("%zu", i));
        assert_log("A x");
    }
    enter(home);
}

CLAIM(path_that_is_relative_holds_when_the_program_changes_its_folder)
{
    const char *home = enter(fresh_folder());
    store = open_store("store");
    enter(home);
    append("A x");
    assert_read("x", NULL, "A x");
}

CLAIM(path_through_a_link_is_the_same_store)
{
    const char *link = other_url();
    assert_int_equal(symlink(store_url(), link), 0);
    tally_store *linked = open_store(link);
    append("A x");
    assert_string_equal(found_words(read_from(linked, NULL, NULL)), "A x");
}

CLAIM(url_that_is_mistyped_makes_no_store_and_shows_no_password)
{
    const char *urls[] = {"",           "memory:x",
                          "dynamo://t", "Postgres://u:secret@h/d",
                          "dsql:host",  "postgres:/u:secret@h"};
    const char *folder = fresh_folder();
    const char *home = enter(folder);
    for (size_t i = 0; i < COUNT_OF(urls); i++) {
        FAILS(TALLY_INVALID, try_open(urls[i]));
        assert_null(strstr(call.message, "secret"));
    }
    FAILS(TALLY_IO, try_open("./u:secret@h/d"));
    assert_null(strstr(call.message, "secret"));
    enter(home);
    assert_int_equal(rmdir(folder), 0);
}

CLAIM(copy_by_vacuum_into_is_a_whole_store)
{
    OK(APPEND(NULL, bulk("A x", 10000, 8)));
    counter_next("n", 7);
    const char *copy = other_url();
    store_sql(store_url(), text("VACUUM INTO '%s'", copy));
    store = open_store(copy);
    assert_int_equal(read_events("x", NULL).count, 10000);
    assert_int_equal(counter_next("n", 1), 8);
    assert_true(exists(copy, "-wal"));
}

CLAIM(cache_size_comes_from_the_environment_and_must_be_a_number)
{
    static const char *const refused[] = {"0", "-1", "1G", "1048577"};
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        setenv("TALLY_CACHE_MIB", refused[i], 1);
        FAILS(TALLY_INVALID, try_open("memory:"));
        assert_contains(call.message, "TALLY_CACHE_MIB must be a number from 1");
    }
    setenv("TALLY_CACHE_MIB", "1", 1);
    tally_status status = try_open("memory:");
    unsetenv("TALLY_CACHE_MIB");
    OK(status);
}
