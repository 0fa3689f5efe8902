/* What the examples share. None of it is needed to use Tally. */
#ifndef TALLY_EXAMPLES_EXAMPLE_H
#define TALLY_EXAMPLES_EXAMPLE_H

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tally/tally.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define TAG_BYTES 64

/* Ends the program if a call has failed. */
static inline void check(tally_status status, const tally_call *call)
{
    if (status != TALLY_OK) {
        fprintf(stderr, "%s: %s\n", tally_status_name(status), call->message);
        exit(1);
    }
}

/* Opens the store that the program's one argument names. A deployed program leaves `initialize` to
 * `tally init`. */
static inline tally_store *open_argument(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: %s STORE\n", argv[0]);
        exit(2);
    }
    tally_call call = TALLY_CALL();
    tally_store *store = NULL;
    check(tally_open(argv[1], &TALLY_OPEN_OPTIONS(.initialize = true), &store, &call), &call);
    return store;
}

/* Runs `work` on each of `count` structs of `size` bytes, each on a thread of its own. */
static inline void in_parallel(void *(*work)(void *), void *items, size_t count, size_t size)
{
    pthread_t *threads = calloc(count, sizeof *threads);
    for (size_t i = 0; i < count; i++) {
        if (threads == NULL || pthread_create(&threads[i], NULL, work, (char *)items + i * size)) {
            fprintf(stderr, "cannot start a thread\n");
            exit(1);
        }
    }
    for (size_t i = 0; i < count; i++) {
        pthread_join(threads[i], NULL);
    }
    free(threads);
}

/* The data of an event that holds one JSON integer. Data does not end with NUL. */
static inline long number_in(const tally_event *event)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%.*s", (int)event->data_size, (const char *)event->data);
    return strtol(digits, NULL, 10);
}

#endif
