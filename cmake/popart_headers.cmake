# Lays out the PopART facade's headers in the build folder. PopART has more headers than the facade, and each of
# the others includes the one that has its declarations here.
set(facade "${PROJECT_SOURCE_DIR}/lib/popart/include")
file(GLOB_RECURSE headers RELATIVE "${facade}" CONFIGURE_DEPENDS "${facade}/*.hpp")
foreach(header IN LISTS headers)
  kiln_link("${facade}/${header}" "include/${header}")
endforeach()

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
