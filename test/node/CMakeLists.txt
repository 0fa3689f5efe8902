# The npm package, tested as a user has it: packed, and installed outside the checkout.
# Other tests can require the fixture node_package, and find the application's folder in app.path.

set(app ${CMAKE_CURRENT_SOURCE_DIR}/app)
set(path_file ${CMAKE_CURRENT_BINARY_DIR}/app.path)

tally_register_test(node_install COMMAND ${app} install ${path_file} LABELS plain)
tally_register_test(node_remove COMMAND ${app} remove ${path_file} LABELS plain)
set_tests_properties(node_install PROPERTIES FIXTURES_SETUP node_package)
set_tests_properties(node_remove PROPERTIES FIXTURES_CLEANUP node_package)

function(tally_node_test name suite)
  tally_register_test(node_${name} COMMAND ${app} test ${path_file} ${suite} WRAP ${ARGN}
                      LABELS plain)
  set_tests_properties(node_${name} PROPERTIES FIXTURES_REQUIRED node_package)
endfunction()

tally_node_test(package package.js)
tally_node_test(embedded engine.js)
tally_node_test(dynamodb engine.js with-ministack)
tally_node_test(lambda lambda.js with-ministack)
tally_node_test(postgres engine.js with-postgres)
tally_node_test(sql sql.js with-postgres)
