tally_sources(
  append.c batch.c cells.c chunk.c cursor.c decision.c engine.c event.c internal.c key.c
  maintenance.c pending.c postings.c record.c runner.c spool.c status.c store.c subscription.c term.c
  txn.c url.c watch.c)
