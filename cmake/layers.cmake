if(WIN32)
  set(other_systems "posix|browser")
elseif(EMSCRIPTEN)
  set(other_systems "windows|native")
else()
  set(other_systems "windows|browser")
endif()

# kiln_layer(NAME FOLDER [libraries...])
#
# Makes the object library kiln_NAME from every source under FOLDER but main.cpp. scripts/check_layers.py says
# which layers may include which. A source whose name ends in _windows, _posix, _browser or _native is built only
# for that kind of system.
function(kiln_layer name folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${folder}/*.cpp")
  list(FILTER sources EXCLUDE REGEX "/main.cpp$")
  list(FILTER sources EXCLUDE REGEX "_(${other_systems})\\.cpp$")
  add_library(kiln_${name} OBJECT ${sources})
  target_link_libraries(kiln_${name} PUBLIC kiln_includes PRIVATE ${ARGN})
endfunction()

# An installed header is included by its path under include/, and any other by its path from the root.
add_library(kiln_includes INTERFACE)
target_include_directories(kiln_includes INTERFACE "${PROJECT_SOURCE_DIR}/include" "${PROJECT_SOURCE_DIR}")

# Puts the code of the named layers into TARGET.
function(kiln_embed target)
  foreach(name IN LISTS ARGN)
    target_link_libraries(${target} PRIVATE kiln_${name})
  endforeach()
endfunction()

# Lets TARGET include NAME.inc, which is the text of the file NAME as a string literal.
function(kiln_embed_text target path)
  cmake_path(GET path FILENAME name)
  file(READ "${path}" text)
  file(CONFIGURE OUTPUT "embedded/${name}.inc" CONTENT "R\"text(@text@)text\"\n" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${path}")
  target_include_directories(${target} PRIVATE "${PROJECT_BINARY_DIR}/embedded")
endfunction()
