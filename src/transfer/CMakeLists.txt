tally_sources(export.c import.c loader.c transcript.c)
