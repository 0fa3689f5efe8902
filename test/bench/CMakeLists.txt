tally_pytest(bench SOURCES . LABELS plain)
