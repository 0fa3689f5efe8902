tally_register_test(
  python LABELS plain
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/with-package ${TALLY_VENV}/bin/python -m pytest -q
          -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/test/interop)
set_tests_properties(python PROPERTIES FIXTURES_REQUIRED node_package)
