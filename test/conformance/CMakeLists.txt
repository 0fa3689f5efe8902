# The tests here run with the Python tests, which install the package that they need.
add_executable(speaker speaker.c)
target_link_libraries(speaker PRIVATE tally_shared)
