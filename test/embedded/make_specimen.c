/* Writes the specimen in this release's format:
 *
 *     build/test/make_specimen test/embedded/format-N.db
 *
 * Run it once for each new format version, and keep the older files. */
#include <stdio.h>
#include <unistd.h>

#include "embedded/gaps.h"
#include "embedded/specimen.h"

int main(int argc, char **argv)
{
    if (argc != 2 || access(argv[1], F_OK) == 0) {
        fprintf(stderr, "usage: %s NEW-FILE\n", argv[0]);
        return 2;
    }
    tally_call call = TALLY_CALL();
    tally_store *store = NULL;
    assert_ok(tally_open(argv[1], NULL, &store, &call), call);
    tally_command imported = specimen_imported();
    import_with_gaps(store, imported.events, imported.event_count);
    tally_command keyed = specimen_keyed();
    assert_ok(
        tally_append(store, &keyed, 1, &TALLY_APPEND_OPTIONS(.key = SPECIMEN_KEY), NULL, &call),
        call);
    assert_ok(tally_counter_reset(store, "invoices", 41, &call), call);
    assert_ok(tally_counter_reset(store, "lowest", INT64_MIN, &call), call);
    assert_ok(tally_counter_reset(store, "zero", 0, &call), call);
    assert_ok(tally_checkpoint_reset(store, "invoices", 7, &call), call);
    tally_close(store);
    words_forget();
    return 0;
}
