if(TARGET tally_server AND TALLY_WITH_EMBEDDED)
  list(FILTER engine_servers INCLUDE REGEX ministack)
  tally_register_test(console COMMAND node ${CMAKE_CURRENT_SOURCE_DIR}/console.test.js
                      WRAP ${engine_servers} LABELS plain)
endif()
