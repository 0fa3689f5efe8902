# The embedded engine under kills, power cuts, disk errors, damage and lack of memory.
# Long sweeps take a sample of their points; TALLY_SWEEP=full makes them take all.
if(NOT TALLY_WITH_EMBEDDED)
  return()
endif()

add_library(fault_scene STATIC disk.c ledger.c audit.c scene.c)
target_link_libraries(fault_scene PUBLIC test_support)

tally_test(faults_power_cuts SOURCES test_power_cuts.c LINK fault_scene LABELS plain)
tally_test(faults_upgrade SOURCES test_upgrade.c LINK fault_scene LABELS plain)
target_compile_definitions(faults_upgrade PRIVATE
  SPECIMEN="${PROJECT_SOURCE_DIR}/test/embedded/format-1.db")
tally_test(faults_disk_errors SOURCES test_disk_errors.c LINK fault_scene)
tally_test(faults_stamp SOURCES test_stamp.c LINK fault_scene)
tally_test(faults_gathering SOURCES test_gathering.c LINK fault_scene)
tally_test(faults_flips SOURCES test_flips.c LINK fault_scene)

# These use Linux's signal at a parent's death, and glibc's allocator.
if(APPLE)
  return()
endif()
tally_test(faults_kills SOURCES test_kills.c LINK fault_scene LABELS plain)
tally_test(faults_shared_commits SOURCES test_shared_commits.c heap.c LINK fault_scene LABELS threads)
tally_test(faults_allocations SOURCES test_allocations.c heap.c LINK fault_scene)
tally_test(faults_erasure SOURCES test_erasure.c heap.c LINK fault_scene)
tally_test(faults_continuations SOURCES test_continuations.c heap.c LINK fault_scene)

if(TALLY_SANITIZE MATCHES "address|thread")
  set_source_files_properties(heap.c PROPERTIES COMPILE_DEFINITIONS HEAP_IS_SANITIZED
                                                COMPILE_OPTIONS -fno-sanitize=all)
endif()
