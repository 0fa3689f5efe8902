/* The sizes that bound the server's memory. docs/http.md states their sum, so change both.
 *
 * A query or condition takes up to 17 times its text while it is parsed (a list of one-letter
 * names), so text that may be parsed counts at that rate. With the default options, in MiB:
 *
 *     connections   4,096 + 256, each with its headers and a small body or reply     480
 *     uploads       UPLOADS_BYTES, and the reserves                                  272
 *     queries       twice the largest body, some of it still being parsed            480
 *     appends       the threads of each pool, times its largest body, parsed         816
 *     reports       the metrics of the most checkpoints, and the request log          40
 *     streams       their limit, and a piece and a cursor for each reading thread  1,150
 *     read-ahead    the 64 pages of 1 MB that all cursors share, parsed              128
 *
 * The last two are DynamoDB's. A local store takes 170, and up to 1,024 for its cache. */
#ifndef TALLY_SERVER_BUDGET_H
#define TALLY_SERVER_BUDGET_H

#include "base/macros.h"

/* Bounds a request's line and headers. */
#define CONNECTION_MEMORY_BYTES (32 * KIB)

/* Connections over the limit that are kept, to be refused or to make one short request. */
#define SURPLUS_CONNECTIONS 256

/* So many of them may wait for the store. The rest stay free for refusals and /health. */
#define SURPLUS_REQUESTS 192

/* A body or query up to this size counts as part of its connection, so there is always room. */
#define SMALL_BODY_BYTES (32 * KIB)
#define SMALL_QUERY_BYTES (2 * KIB)

/* All larger bodies together may take as much as so many of the largest, within this size unless
 * one is larger. */
#define UPLOADS_BODIES 16
#define UPLOADS_BYTES (256 * MIB)

/* Whole bodies that wait for the store cannot be evicted. So those of up to LARGE_APPEND_BYTES may
 * take this much more, and those of up to MEDIUM_APPEND_BYTES twice this. */
#define UPLOADS_RESERVE_BYTES (8 * MIB)

/* The limits on all larger queries together are multiples of the largest body, or of this. */
#define QUERIES_BYTES (2 * MIB)

/* What streamed replies may hold, cursors included, while they wait for a client or a thread. */
#define LOCAL_STREAMS_BYTES (64 * MIB)
#define REMOTE_STREAMS_BYTES (256 * MIB)

/* A reply that grows to this size is streamed, in pieces of about this size. */
#define PIECE_BYTES (64 * KIB)

/* Whole replies over SMALL_BODY_BYTES that are being sent. Only metrics and stats can be. */
#define MOST_LARGE_REPLIES 8

/* Lines that wait for the request log's writer, which holds as many again. */
#define REQUEST_LOG_BYTES MIB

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
#define BLOCKED_APPEND_THREADS 32 /* for bodies of up to MEDIUM_APPEND_BYTES */

#endif
