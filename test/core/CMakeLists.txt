# The rest of the core is reached through the contract suite.
foreach(part commit formats intersect pending)
  tally_test(core_${part} SOURCES test_${part}.c)
endforeach()
if(TALLY_WITH_EMBEDDED)
  tally_test(core_exit SOURCES test_exit.c)
endif()
