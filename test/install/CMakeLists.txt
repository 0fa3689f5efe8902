tally_pytest(install SOURCES . WRAP with-ministack with-postgres LABELS plain)

# The tests compile these against an installed copy. Here they get our warnings and linter.
pkg_check_modules(libcurl REQUIRED IMPORTED_TARGET libcurl)
add_library(install_programs OBJECT consumer/main.c ${PROJECT_SOURCE_DIR}/packaging/lambda/handler.c)
target_link_libraries(install_programs PRIVATE tally_shared PkgConfig::libcurl)

# So does this, which only `make dist` links.
add_library(dist_trust OBJECT ${PROJECT_SOURCE_DIR}/packaging/dist/trust.c)
target_link_libraries(dist_trust PRIVATE tally_internal)
