if(TARGET tally_server AND TALLY_WITH_EMBEDDED)
  tally_pytest(server SOURCES . WRAP ${engine_servers} LABELS threads)
endif()
