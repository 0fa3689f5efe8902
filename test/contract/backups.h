/* Exports as text, for claims about continuations. */
#ifndef TALLY_TEST_CONTRACT_BACKUPS_H
#define TALLY_TEST_CONTRACT_BACKUPS_H

#include "base/buffer.h"
#include "contract/suite.h"

#define AFTER(position) (&TALLY_EXPORT_OPTIONS(.has_after = true, .after = (position)))
#define BEFORE(position) (&TALLY_EXPORT_OPTIONS(.before = (position)))

static inline char *backup_of(tally_store *from, const tally_export_options *options)
{
    struct buffer buffer = {0};
    OK(tally_export_part(from, options, test_write_to_buffer, &buffer, NULL, &call));
    char *backup = text("%s", buffer_text(&buffer));
    buffer_free(&buffer);
    return backup;
}

static inline tally_status import_backup(tally_store *into, const char *backup,
                                         tally_totals *totals)
{
    struct decoder input = decoder_of(slice_of_text(backup));
    return tally_import(into, test_read_from_decoder, &input, totals, &call);
}

static inline tally_status import_events(tally_store *into, const char *lines)
{
    struct decoder input = decoder_of(slice_of_text(lines));
    return tally_import_events(into, test_read_from_decoder, &input, NULL, &call);
}

static inline int64_t counter_once(const char *name, const char *key)
{
    int64_t value = 0;
    OK(tally_counter_add(store, name, 1, &TALLY_COUNTER_OPTIONS(.key = key), &value, &call));
    return value;
}

#endif
