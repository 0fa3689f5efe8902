/* The contract suite: what tally.h promises, held against one engine.
 *
 *     PROGRAM SUBJECT [PATTERN]
 *
 * PATTERN keeps the claims whose names match it, with * and ? as in a shell. */
#include <stdio.h>
#include <string.h>

#include "contract/suite.h"

static struct CMUnitTest claims[512];
static size_t claim_count;

void suite_add(const char *name, CMUnitTestFunction test)
{
#ifdef __SANITIZE_THREAD__
    if (strstr(name, "_a_long_log_") != NULL || strstr(name, "cut_at_any_") != NULL) {
        return; /* the slowest claims, which call the store from one thread */
    }
#endif
    assert(claim_count < COUNT_OF(claims));
    claims[claim_count++] = (struct CMUnitTest){name, test, suite_set_up, suite_tear_down, NULL};
}

int main(int argc, char **argv)
{
    subject = argc > 1 ? subject_named(argv[1]) : NULL;
    if (subject == NULL) {
        fprintf(stderr, "usage: %s SUBJECT [PATTERN]\n", argv[0]);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    test_select(argc - 1, argv + 1);
    return _cmocka_run_group_tests(subject->name, claims, claim_count, NULL, NULL) != 0;
}
