/* The sizes that bound the server's memory. docs/http.md states their sum, so change both.
 *
 * A parsed query or condition takes up to 14 times its text (a list of one-letter names), so text
 * that may be parsed is counted at that rate. With the default options, in MiB:
 *
 *     connections   4,096 + 256, each with its headers and a small body or reply     480
 *     uploads       UPLOADS_BYTES                                                    256
 *     queries       twice the largest body, prepared; one largest being parsed       360
 *     appends       the threads of each pool, times its largest body, parsed         570
 *     streams       STREAMS_BYTES, and a piece and a cursor for each reading thread  260
 *     the store     its cache and connections                                        100 */
#ifndef TALLY_SERVER_BUDGET_H
#define TALLY_SERVER_BUDGET_H

#include "base/macros.h"

/* Bounds a request's line and headers. */
#define CONNECTION_MEMORY_BYTES (32 * KIB)

/* Connections over the limit that are kept, to be refused or to make one short request. */
#define SURPLUS_CONNECTIONS 256

/* A body or query up to this size counts as part of its connection, so there is always room. */
#define SMALL_BODY_BYTES (32 * KIB)
#define SMALL_QUERY_BYTES (2 * KIB)

/* All larger bodies together may take this much, or as much as one may if that is more. */
#define UPLOADS_BYTES (256 * MIB)

/* The unit of the limits on all larger queries together, unless a body may be larger. */
#define QUERIES_BYTES (16 * MIB)

/* What streamed replies may hold, cursors included, while they wait for a client or a thread. */
#define STREAMS_BYTES (64 * MIB)

/* A reply that grows to this size is streamed, in pieces of about this size. */
#define PIECE_BYTES (64 * KIB)

/* The text of the appends that wait, parsed, for a group commit. */
#define GROUP_COMMIT_BYTES (2 * MIB)

/* The largest body that each pool of appends takes, and its threads. */
#define SMALL_APPEND_BYTES (8 * KIB)
#define SMALL_APPEND_THREADS 512
#define MEDIUM_APPEND_BYTES (256 * KIB)
#define MEDIUM_APPEND_THREADS 32
#define LARGE_APPEND_BYTES (2 * MIB)
#define LARGE_APPEND_THREADS 4
#define HUGE_APPEND_THREADS 1

#endif
