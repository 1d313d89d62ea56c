# The runtime as WebAssembly, with the JavaScript that Emscripten generates for it. kiln.js is the module for users.
# The first of these functions may wait for the device, so each returns a promise.
set(waiting kiln_device_open kiln_module_load_memory kiln_context_create kiln_context_run kiln_context_truncate_state)
set(exported ${waiting} kiln_last_error kiln_module_free kiln_module_entry_count kiln_module_entry kiln_context_free
    kiln_context_input_count kiln_context_input kiln_context_output_count kiln_context_output kiln_context_reset_state
    malloc free)
list(TRANSFORM exported PREPEND _)
list(JOIN waiting , waiting)
list(JOIN exported , exported)

add_executable(runtime $<TARGET_OBJECTS:kiln_devices>)
set_target_properties(runtime PROPERTIES OUTPUT_NAME kiln_runtime)
list(REMOVE_ITEM runtime_layers devices)
kiln_embed(runtime ${runtime_layers})
# Above -O1, the link runs binaryen, and conda-forge's is too old for its own Emscripten.
target_link_options(runtime PRIVATE -O1 -Wl,--strip-all -Wno-version-check -fwasm-exceptions --no-entry -sUSE_WEBGPU -sJSPI -Wno-experimental
                    -sJSPI_EXPORTS=${waiting} -sEXPORTED_FUNCTIONS=${exported} -sEXPORTED_RUNTIME_METHODS=HEAPU8,UTF8ToString
                    -sMODULARIZE -sEXPORT_ES6 -sENVIRONMENT=web,worker -sFILESYSTEM=0 -sALLOW_MEMORY_GROWTH -sSTACK_SIZE=1MB)
install(FILES kiln.js kiln.d.ts "$<TARGET_FILE:runtime>" "$<TARGET_FILE_DIR:runtime>/kiln_runtime.wasm"
        DESTINATION .)
