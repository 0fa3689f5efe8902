#include "embedded/accidents.h"

#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __linux__
#include <linux/capability.h>
#include <sys/syscall.h>
#endif

const char *fresh_path(void)
{
    char *path = ARRAY(char, TEST_PATH_BYTES);
    test_fresh_path(path);
    return path;
}

const char *fresh_folder(void)
{
    const char *folder = fresh_path();
    assert_int_equal(mkdir(folder, 0700), 0);
    return folder;
}

bool exists(const char *path, const char *suffix)
{
    return access(text("%s%s", path, suffix), F_OK) == 0;
}

tally_status try_open(const char *path)
{
    tally_store *opened = NULL;
    tally_status status = tally_open(path, NULL, &opened, &call);
    tally_close(opened);
    return status;
}

tally_status append_to(tally_store *to, size_t count)
{
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < count && status == TALLY_OK; i++) {
        status = tally_append(to, COMMANDS(command("A x", NULL)), NULL, NULL, &call);
    }
    return status;
}

const char *grow_store(const char *path, size_t count)
{
    tally_store *opened = open_store(path);
    OK(append_to(opened, count));
    release(opened);
    return path;
}

void await_child(pid_t child)
{
    int ending = -1;
    assert_int_equal(waitpid(child, &ending, 0), child);
    assert_int_equal(ending, 0);
}

const char *crash_store(const char *path, size_t count)
{
    pid_t child = fork();
    if (child == 0) {
        tally_store *opened = NULL;
        _exit(tally_open(path, NULL, &opened, NULL) != TALLY_OK ||
              append_to(opened, count) != TALLY_OK);
    }
    await_child(child);
    return path;
}

void copy_file(const char *from, const char *to)
{
    struct buffer contents = {0};
    file_load(from, "", &contents);
    file_save(to, "", buffer_slice(&contents));
    buffer_free(&contents);
}

uint64_t sound_head(const char *path)
{
    tally_store *opened = open_store(path);
    OK(tally_check(opened, NULL, NULL, &call));
    struct found found = read_from(opened, NULL, NULL);
    assert_int_equal(found.count, found.head);
    release(opened);
    return found.head;
}

static void assert_file_holds(const char *path, const char *suffix, const struct buffer *expected)
{
    struct buffer found = {0};
    file_load(path, suffix, &found);
    assert_int_equal(found.size, expected->size);
    assert_true(found.size == 0 || memcmp(found.bytes, expected->bytes, found.size) == 0);
    buffer_free(&found);
}

uint64_t refuse_and_recover(const char *path, const char *cause)
{
    struct buffer main = {0};
    struct buffer wal = {0};
    file_load(path, "", &main);
    file_load(path, "-wal", &wal);
    for (int attempt = 0; attempt < 2; attempt++) {
        FAILS(TALLY_DAMAGED, try_open(path));
        assert_contains(call.message, cause);
        assert_contains(call.message, "tally recover --accept-loss");
    }
    assert_file_holds(path, "", &main);
    assert_file_holds(path, "-wal", &wal);

    tally_store *recovered = NULL;
    OK(tally_open(path, &TALLY_OPEN_OPTIONS(.accept_loss = true), &recovered, &call));
    tally_close(recovered);
    assert_file_holds(path, "-wal.saved-1", &wal);
    buffer_free(&main);
    buffer_free(&wal);

    uint64_t kept = sound_head(path);
    assert_int_equal(sound_head(grow_store(path, 1)), kept + 1);
    return kept;
}

void obey_permissions(bool obey)
{
#ifdef __linux__ /* elsewhere the tests do not run as root */
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    assert_int_equal(syscall(SYS_capget, &header, sets), 0);
    sets[0].effective = obey ? 0 : sets[0].permitted;
    assert_int_equal(syscall(SYS_capset, &header, sets), 0);
#endif
}
