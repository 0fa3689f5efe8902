/* Flushes a transaction with one event tagged "held" to the store argv[1], prints a line, and
 * commits when its input ends, or aborts if there is any input. */
#include <stdio.h>
#include <tally/tally.h>

int main(int argc, char **argv)
{
    const char *tags[] = {"held"};
    tally_event event = {.type = "Held", .tags = tags, .tag_count = 1};
    tally_call call = TALLY_CALL();
    tally_store *store = NULL;
    tally_txn *txn = NULL;
    bool ok = argc == 2 && tally_open(argv[1], NULL, &store, &call) == TALLY_OK &&
              tally_txn_begin(store, NULL, &txn, &call) == TALLY_OK &&
              tally_txn_extend(txn, &event, 1, &call) == TALLY_OK &&
              tally_txn_flush(txn, &call) == TALLY_OK;
    if (ok) {
        puts("open");
        fflush(stdout);
        ok = getchar() != EOF || tally_txn_commit(txn, NULL, &call) == TALLY_OK;
    }
    fputs(call.message, stderr);
    tally_txn_close(txn, NULL);
    tally_close(store);
    return ok ? 0 : 1;
}
