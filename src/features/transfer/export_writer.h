/* The text of an export, and its checksum. This format is permanent; docs/export.md describes it.
 *
 *     {"tally_export":2}                             a continuation adds "after", "time", "anchor"
 *     {"checkpoint":{"name":...,"position":...}}     in the byte order of their names
 *     {"event":{"position":...,"key":...,"seal":...}}  in the order of their positions
 *     {"counter_key":{"counter":...,"key":...,"by":...,"value":...}}  by counter, then by key
 *     {"counter":{"name":...,"value":...}}           in the byte order of their names
 *     {"totals":{"events":...,"counters":...,"checkpoints":...,"head":...}}
 *     {"sha256":"..."}                               of all the lines above
 *
 * An import writes an export too, of what it understood, and compares the checksums. So they
 * vouch for what is stored, whatever became of the file's spacing and line ends on the way. */
#ifndef TALLY_FEATURES_TRANSFER_EXPORT_WRITER_H
#define TALLY_FEATURES_TRANSFER_EXPORT_WRITER_H

#include <openssl/types.h>

#include "features/transfer/anchor.h"

#define EXPORT_WRITER_VERSION 2
#define EXPORT_WRITER_CHECKSUM_BYTES (2 * 32 + 1)

struct export_header {
    uint64_t version;

    /* Of a continuation. */
    bool continues;
    uint64_t after;
    int64_t time_us; /* when it began */
    struct anchor anchor;
};

/* Starts zeroed but for the first three fields. */
struct export_writer {
    tally_write_fn write; /* gets whole lines; NULL if only the checksum is wanted */
    void *context;
    tally_totals *totals; /* counts the lines */

    /* Private. */
    struct buffer text;
    EVP_MD_CTX *digest;
};

tally_status export_writer_begin(struct export_writer *export_writer,
                                 const struct export_header *header, struct call *call);
tally_status export_writer_add_event(struct export_writer *export_writer,
                                     const struct record *record, uint64_t position,
                                     struct call *call);
tally_status export_writer_add_register(struct export_writer *export_writer,
                                        enum register_kind kind, const struct named_value *reg,
                                        struct call *call);

/* Adds the totals and then the checksum, which it also gives, in hexadecimal. */
tally_status export_writer_end(struct export_writer *export_writer,
                               char checksum[EXPORT_WRITER_CHECKSUM_BYTES], struct call *call);

void export_writer_free(struct export_writer *export_writer);

#endif
