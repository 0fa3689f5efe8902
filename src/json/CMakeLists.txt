tally_sources(append.c commands.c drafts.c held.c parser.c tokens.c writer.c)
