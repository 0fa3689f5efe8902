cmake_minimum_required(VERSION 3.22)
project(consumer C)

find_package(tally 0.1 REQUIRED)

add_executable(shared main.c)
target_link_libraries(shared PRIVATE tally::tally)

add_executable(static main.c)
target_link_libraries(static PRIVATE tally::static)
