add_library(test_support STATIC test.c)
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR}/test)
target_link_libraries(test_support PUBLIC tally_internal PkgConfig::cmocka)

if(TALLY_WITH_EMBEDDED)
  target_sources(test_support PRIVATE files.c)
endif()
