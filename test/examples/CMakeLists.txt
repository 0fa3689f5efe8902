tally_pytest(examples SOURCES test_examples.py LABELS threads)
