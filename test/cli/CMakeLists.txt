if(TALLY_WITH_CLI AND TALLY_WITH_EMBEDDED)
  tally_pytest(cli SOURCES . WRAP ${engine_servers})
endif()
