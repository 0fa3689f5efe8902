if(TALLY_WITH_EMBEDDED)
  tally_test(transfer_format SOURCES test_format.c)
endif()
