# The build folder gets a copy of the installed headers, so that plugins build against it as against a package.
# An older build folder has links there, which a copy would write through.
file(REMOVE_RECURSE "${PROJECT_BINARY_DIR}/include")
file(GLOB_RECURSE headers RELATIVE "${PROJECT_SOURCE_DIR}" CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/include/*")
foreach(header IN LISTS headers)
  configure_file("${header}" "${header}" COPYONLY)
endforeach()

# PopART has more headers than the facade. Each of the others includes the one that has its declarations here.
function(kiln_forward_headers home)
  foreach(name IN LISTS ARGN)
    file(CONFIGURE OUTPUT "include/popart/${name}.hpp" CONTENT "#include <popart/${home}.hpp>\n")
  endforeach()
endfunction()

kiln_forward_headers(typed_ops op/abs op/add op/conv op/div op/elementwise op/exp op/identity op/log op/matmul op/mul
                     op/negate op/pow op/reciprocal op/relu op/sigmoid op/sqrt op/subtract op/tanh)
kiln_forward_headers(patterns/patterns patterns/pattern)
kiln_forward_headers(operators opidentifier operatoridentifier)
kiln_forward_headers(tensor tensordata tensorindex tensors)
kiln_forward_headers(graph topocons)
kiln_forward_headers(logging error)
