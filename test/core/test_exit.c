/* A store may be in use while its process ends: by another thread, or by an exit handler. */
#include <stdlib.h>
#include <sys/wait.h>
#include <tally/tally.h>
#include <unistd.h>

#include "support/test.h"

static tally_store *store;

static tally_status discard(void *context, const void *bytes, size_t size)
{
    return TALLY_OK;
}

/* An export needs OpenSSL, as every call to a remote store does. */
static bool can_export(void)
{
    return tally_export(store, discard, NULL, NULL, NULL) == TALLY_OK;
}

static void export_at_the_very_end(void)
{
    _exit(can_export() ? EXIT_SUCCESS : EXIT_FAILURE);
}

static void a_store_works_until_its_process_is_gone(void **state)
{
    pid_t child = fork();
    if (child == 0) {
        atexit(export_at_the_very_end);
        if (tally_open("memory:", NULL, &store, NULL) == TALLY_OK && can_export()) {
            exit(EXIT_FAILURE);
        }
        _exit(EXIT_FAILURE);
    }
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_store_works_until_its_process_is_gone)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
