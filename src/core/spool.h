/* Streamed transactions for engines whose own transactions block other writers. The batches wait in
 * a temporary file, so that a slow producer holds up nobody, and the engine replays them at the
 * commit, as often as it needs to. */
#ifndef TALLY_CORE_SPOOL_H
#define TALLY_CORE_SPOOL_H

#include "core/engine.h"

/* These three go in the engine's table as they are. */
tally_status spool_begin(struct engine *engine, struct stream **stream, struct call *call);
tally_status spool_stage(struct stream *stream, const struct batch *batch, struct outcome *outcome,
                         struct call *call);
void spool_close(struct stream *stream, struct call *call);

/* The size of all the records staged so far. */
uint64_t spool_record_bytes(struct stream *stream);

/* The engine's stream_commit uses these. A batch is lent until the next call; NULL ends them. */
void spool_rewind(struct stream *stream);
tally_status spool_next(struct stream *stream, const struct batch **batch, struct call *call);

#endif
