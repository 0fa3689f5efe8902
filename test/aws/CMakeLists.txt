tally_test(test_credential_cache SOURCES test_cache.c LABELS threads)

add_executable(aws_probe probe.c)
target_link_libraries(aws_probe PRIVATE test_support)
set_target_properties(aws_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)
tally_pytest(aws_credentials SOURCES test_credentials.py test_profiles.py test_endpoints.py
             test_sigv4.py test_files.py test_roles.py test_logins.py test_sharing.py)
tally_pytest(aws_transport SOURCES test_transport.py LABELS threads)
if(TALLY_WITH_CLI AND TALLY_WITH_DYNAMODB)
  tally_pytest(aws_command SOURCES test_command.py test_namespaces.py WRAP with-ministack)
endif()
