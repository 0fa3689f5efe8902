# tally_export_only(TARGET SYMBOL...): a loaded library shows the process these symbols alone, which
# may end in *. So neither another copy of Tally nor the host's own OpenSSL or zlib can take its
# calls, nor it theirs.
function(tally_export_only target)
  set(file ${CMAKE_CURRENT_BINARY_DIR}/${target}.exports)
  if(APPLE AND TALLY_SELF_CONTAINED)
    return() # zig takes no such list; but Mach-O binds a library's own calls when it is linked
  elseif(APPLE)
    list(JOIN ARGN "\n_" symbols)
    file(CONFIGURE OUTPUT ${file} CONTENT "_${symbols}\n")
    target_link_options(${target} PRIVATE LINKER:-exported_symbols_list,${file})
  else()
    file(CONFIGURE OUTPUT ${file} CONTENT "{ global: ${ARGN}; local: *; };\n")
    target_link_options(${target} PRIVATE LINKER:--version-script,${file})
  endif()
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${file})
endfunction()
