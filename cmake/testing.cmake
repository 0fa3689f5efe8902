# The two kinds of test. Both take:
#
#   WRAP SCRIPT...   scripts that start a server around the test, such as with-postgres
#   LABELS LABEL...  `threads`: also run under ThreadSanitizer
#                    `plain`:   not run under any sanitizer

pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET GLOBAL cmocka)

set(TALLY_VENV ${PROJECT_SOURCE_DIR}/.venv)

function(tally_register_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "COMMAND;WRAP;LABELS;ENVIRONMENT")
  list(TRANSFORM test_WRAP PREPEND ${PROJECT_SOURCE_DIR}/scripts/)
  add_test(NAME ${name} COMMAND ${test_WRAP} ${test_COMMAND})
  list(APPEND test_ENVIRONMENT AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test
       AWS_EC2_METADATA_DISABLED=true PYTHONDONTWRITEBYTECODE=1 TALLY_BUILD=${PROJECT_BINARY_DIR}
       TALLY_POSTGRES_FSYNC=off)
  if(TALLY_SANITIZE)
    list(APPEND test_ENVIRONMENT TALLY_SANITIZE=${TALLY_SANITIZE})
  endif()
  set_tests_properties(${name} PROPERTIES LABELS "${test_LABELS}" ENVIRONMENT "${test_ENVIRONMENT}")
endfunction()

# tally_test(NAME SOURCES FILE... [LINK TARGET...]): a cmocka program, built as test/NAME.
function(tally_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "SOURCES;LINK;WRAP;LABELS")
  add_executable(${name} ${test_SOURCES})
  target_link_libraries(${name} PRIVATE ${test_LINK} test_support)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)
  tally_register_test(${name} COMMAND $<TARGET_FILE:${name}> WRAP ${test_WRAP}
                      LABELS ${test_LABELS})
endfunction()

# tally_pytest(NAME SOURCES PATH...): pytest, which finds the build through TALLY_BUILD.
function(tally_pytest name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "SOURCES;WRAP;LABELS")
  list(TRANSFORM test_SOURCES PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
  tally_register_test(${name} COMMAND ${TALLY_VENV}/bin/python -m pytest -q -p no:cacheprovider
                      ${test_SOURCES} WRAP ${test_WRAP} LABELS ${test_LABELS})
endfunction()
