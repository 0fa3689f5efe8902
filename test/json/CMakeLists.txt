tally_test(json_commands SOURCES test_commands.c)
tally_test(json_writer SOURCES test_writer.c)
