# Left alone, pip would choose Python's compiler, and find none of this build's objects in the cache.
tally_register_test(
  python WRAP with-ministack with-postgres LABELS plain ENVIRONMENT CC=${CMAKE_C_COMPILER}
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/with-package ${TALLY_VENV}/bin/python -m pytest -q
          -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/test/conformance)
set_tests_properties(python PROPERTIES FIXTURES_REQUIRED node_package)
