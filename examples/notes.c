/* Notes numbered 1, 2, 3... for each user, on PostgreSQL or Aurora DSQL.
 *
 *     tally migrate examples/migrations --store URL
 *     build/examples/notes URL
 *
 * With SELECT MAX(number) + 1, writers that overlap get the same number. Here each user has a
 * counter, which is advanced in the transaction that inserts the note. Of two that overlap, one
 * loses and is run again; and one that fails takes its number back, so there are no gaps. */
#include <tally/sql.h>

#include "example.h"

#define WRITERS 25

struct note {
    tally_store *store;
    const char *owner;
    char body[32];
    int64_t number;
};

static tally_status insert(void *context, tally_sql_txn *txn)
{
    struct note *note = context;
    char counter[TAG_BYTES];
    snprintf(counter, sizeof counter, "notes/%s", note->owner);
    tally_status status = tally_sql_counter_next(txn, counter, 1, &note->number);
    if (status != TALLY_OK) {
        return status;
    }
    char number[24];
    snprintf(number, sizeof number, "%" PRId64, note->number);
    const char *values[] = {note->owner, number, note->body};
    return tally_sql_execute(txn, "INSERT INTO notes (owner, number, body) VALUES ($1, $2, $3)",
                             values, COUNT_OF(values), NULL);
}

static void *write_note(void *argument)
{
    struct note *note = argument;
    tally_call call = TALLY_CALL();
    check(tally_sql_transact(note->store, insert, note, &TALLY_SQL_OPTIONS(.retry = true), &call),
          &call);

    /* Only now is the number the note's. */
    printf("%s: note %" PRId64 "\n", note->owner, note->number);
    return NULL;
}

int main(int argc, char **argv)
{
    tally_store *store = open_argument(argc, argv);
    const char *owners[] = {"ada", "bob"};
    for (size_t user = 0; user < COUNT_OF(owners); user++) {
        struct note notes[WRITERS];
        for (int i = 0; i < WRITERS; i++) {
            notes[i] = (struct note){store, owners[user]};
            snprintf(notes[i].body, sizeof notes[i].body, "from writer %d", i + 1);
        }
        in_parallel(write_note, notes, WRITERS, sizeof notes[0]);
    }
    tally_close(store);
    return 0;
}
