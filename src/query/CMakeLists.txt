tally_sources(intersect.c match.c plan.c prepare.c)
