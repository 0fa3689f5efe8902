tally_sources(
  aside.c buckets.c bulk.c candidates.c cell.c cells.c change.c check.c client.c clock.c cost.c
  guards.c heartbeat.c increments.c keys.c large.c layout.c ledger.c locks.c manifest.c mark.c
  marked_cells.c missing.c node.c open.c overlap.c pager.c pointer.c read.c recover.c reply.c
  request.c reserve.c restore.c round.c scope.c sequence.c settle.c shelf.c small.c table.c
  term_pager.c url.c waiter.c walk.c)
tally_needs(yajl zlib)
tally_defines(TALLY_WITH_DYNAMODB)
