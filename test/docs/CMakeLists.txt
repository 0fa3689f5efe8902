if(TALLY_WITH_CLI AND TALLY_WITH_EMBEDDED)
  tally_pytest(docs SOURCES . LABELS plain)
endif()
