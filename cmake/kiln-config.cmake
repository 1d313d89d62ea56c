# What find_package(kiln) reads, from lib/cmake/kiln in a package or in the build folder. It gives the targets
# kiln::kiln for plugins and <kiln/compiler.h>, kiln::popart for plugins written against PopART, and kiln::runtime
# for applications.
if(TARGET kiln::kiln)
  return()
endif()
get_filename_component(kiln_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(kiln_EXECUTABLE "${kiln_PREFIX}/bin/kiln")

function(_kiln_import name library)
  add_library(kiln::${name} SHARED IMPORTED)
  set_target_properties(kiln::${name} PROPERTIES IMPORTED_LOCATION "${kiln_PREFIX}/lib/lib${library}.so"
                        INTERFACE_INCLUDE_DIRECTORIES "${kiln_PREFIX}/include" INTERFACE_COMPILE_FEATURES "${ARGN}")
endfunction()

_kiln_import(kiln kiln cxx_std_20)
_kiln_import(popart popart cxx_std_14)
_kiln_import(runtime kiln_runtime)
