tally_sources(batch.c chunk.c engine.c event.c pending.c postings.c query.c record.c status.c term.c)
tally_needs(yajl)
