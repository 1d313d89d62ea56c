# kiln_layer(NAME FOLDER [PUBLIC_HEADERS] [DEPENDS targets...] [PRIVATE targets...])
#
# Makes the object library kiln_NAME from every source in FOLDER but main.cpp.
# Its headers are included as "kiln/NAME/...",
# and only layers that depend on it can see them. With PUBLIC_HEADERS, plugins can too.
function(kiln_layer name folder)
  cmake_parse_arguments(PARSE_ARGV 2 layer "PUBLIC_HEADERS" "" "DEPENDS;PRIVATE")
  file(GLOB sources CONFIGURE_DEPENDS "${folder}/*.cpp")
  list(FILTER sources EXCLUDE REGEX "/main.cpp$")
  add_library(kiln_${name} OBJECT ${sources})
  kiln_link("${folder}" "layers/${name}/kiln/${name}")
  target_include_directories(kiln_${name} PUBLIC "${PROJECT_BINARY_DIR}/layers/${name}")
  target_link_libraries(kiln_${name} PUBLIC ${layer_DEPENDS} PRIVATE ${layer_PRIVATE})
  if(layer_PUBLIC_HEADERS)
    kiln_link("${folder}" "include/kiln/${name}")
  endif()
endfunction()

# Makes PLACE in the build folder a link to SOURCE.
function(kiln_link source place)
  cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY "${PROJECT_SOURCE_DIR}")
  cmake_path(ABSOLUTE_PATH place BASE_DIRECTORY "${PROJECT_BINARY_DIR}")
  cmake_path(GET place PARENT_PATH parent)
  file(MAKE_DIRECTORY "${parent}")
  file(CREATE_LINK "${source}" "${place}" SYMBOLIC)
endfunction()

# Puts the code of the named layers into TARGET, without letting its users see their headers.
function(kiln_embed target)
  foreach(name IN LISTS ARGN)
    target_link_libraries(${target} PRIVATE kiln_${name})
  endforeach()
endfunction()
