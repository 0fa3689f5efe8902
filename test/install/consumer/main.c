/* A user's program. It appends an event to the store in argv[1], and prints a counter's next value.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <tally/tally.h>

/* The library has a function of this name, which must neither clash with it nor be replaced. */
void call_init(void);
void call_init(void)
{
    abort();
}

int main(int argc, char **argv)
{
    tally_command command = {&(tally_event){.type = "FromC"}, 1};
    tally_call call = TALLY_CALL();
    tally_store *store = NULL;
    int64_t number = 0;
    bool ok =
        tally_open(argv[1], &TALLY_OPEN_OPTIONS(.initialize = true), &store, &call) == TALLY_OK &&
        tally_append(store, &command, 1, NULL, NULL, &call) == TALLY_OK &&
        tally_counter_next(store, "runs", 1, &number, &call) == TALLY_OK;
    tally_close(store);
    if (!ok) {
        fprintf(stderr, "%s\n", call.message);
        return EXIT_FAILURE;
    }
    printf("%" PRId64 "\n", number);
    return EXIT_SUCCESS;
}
