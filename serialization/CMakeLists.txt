# The code generated from schema/NAME.capnp, included as <baton/schema/NAME.capnp.h>.
set(generated "${CMAKE_CURRENT_BINARY_DIR}/generated")
set(CAPNPC_SRC_PREFIX "${CMAKE_CURRENT_SOURCE_DIR}/schema")
set(CAPNPC_OUTPUT_DIR "${generated}/baton/schema")
file(MAKE_DIRECTORY "${CAPNPC_OUTPUT_DIR}")
file(GLOB schemas CONFIGURE_DEPENDS schema/*.capnp)
capnp_generate_cpp(schema_sources schema_headers ${schemas})
set_source_files_properties(${schema_sources} PROPERTIES
  COMPILE_OPTIONS "-w;-include;${CMAKE_CURRENT_SOURCE_DIR}/src/capnp.hpp")
add_custom_target(baton_schema_headers DEPENDS ${schema_headers})

# For the targets of this build that include those headers. It is not installed, so a library links
# it as $<BUILD_INTERFACE:baton_schema>.
add_library(baton_schema INTERFACE)
add_dependencies(baton_schema baton_schema_headers)
target_include_directories(baton_schema SYSTEM INTERFACE "${generated}")
target_link_libraries(baton_schema INTERFACE CapnProto::capnp)

baton_add_library(serialization
  src/byte_buffer.cpp
  src/codec.cpp
  src/compact_forms.cpp
  src/copy.cpp
  src/encoded.cpp
  src/enum_codec.cpp
  src/file.cpp
  src/frame.cpp
  src/names.cpp
  src/numbers.cpp
  src/reader.cpp
  src/record.cpp
  src/safetensors/checkpoint.cpp
  src/safetensors/elements.cpp
  src/safetensors/folder.cpp
  src/safetensors/header.cpp
  src/safetensors/index.cpp
  src/safetensors/json.cpp
  src/safetensors/parallel_read.cpp
  src/safetensors/reader.cpp
  src/safetensors/writer.cpp
  src/scalar_codecs.cpp
  src/tensor_codecs.cpp
  src/value.cpp
  src/value_codec.cpp
  src/writer.cpp
  ${schema_sources})
add_dependencies(baton_serialization baton_schema_headers)
target_include_directories(baton_serialization SYSTEM PRIVATE "${generated}")
target_link_libraries(baton_serialization
  PUBLIC baton::tensor
  PRIVATE CapnProto::capnp Threads::Threads $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
