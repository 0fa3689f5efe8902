/* What every C test includes: cmocka, and a few conveniences. */
#ifndef TALLY_TEST_SUPPORT_TEST_H
#define TALLY_TEST_SUPPORT_TEST_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <tally/tally.h>

/* cmocka.h needs the headers above. */
#include <cmocka.h>

#include "base/macros.h"

/* Assert a status, and show the message of `call` (a tally_call or a struct call) if it differs. */
#define assert_status(actual, expected, call)                                                      \
    test_check_status(actual, expected, (call).message, __FILE__, __LINE__)
#define assert_ok(actual, call) assert_status(actual, TALLY_OK, call)
#define assert_contains(text, part) test_check_contains(text, part, __FILE__, __LINE__)

void test_check_status(tally_status actual, tally_status expected, const char *message,
                       const char *file, int line);
void test_check_contains(const char *text, const char *part, const char *file, int line);

#define TEST_PATH_BYTES 512

/* A path that nothing has used, in a folder that is removed when the program ends. */
void test_fresh_path(char path[TEST_PATH_BYTES]);

/* A seeded generator (SplitMix64). */
uint64_t test_random(uint64_t *state);
uint64_t test_random_below(uint64_t *state, uint64_t bound);

/* Runs `work(context, i)` for each i below `count`, all at once on threads of their own. cmocka's
 * assertions must not fail on those threads: record results, and judge them afterwards. */
void test_run_threads(size_t count, void (*work)(void *context, size_t index), void *context);

/* A tally_write_fn for a struct buffer, and a tally_read_fn for a struct decoder. */
tally_status test_write_to_buffer(void *buffer, const void *bytes, size_t size);
tally_status test_read_from_decoder(void *decoder, void *bytes, size_t capacity, size_t *size);

/* Keeps only the tests whose names match the pattern in argv[1], if there is one. */
void test_select(int argc, char **argv);

#endif
