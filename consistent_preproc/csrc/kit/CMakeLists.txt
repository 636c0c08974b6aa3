cmake_minimum_required(VERSION 3.10)
project(consistent_preproc C CXX)
include(kit.cmake) # sets `library`, `version`, `spec_source`, `core_checksum`, `core_sources` and `cuda_sources`

if(NOT CMAKE_BUILD_TYPE AND CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 11)

if(TARGET ${library})
  message(FATAL_ERROR "There is a target ${library} already. Give each kit a name of its own, with export-c --name.")
endif()
get_property(other_checksum GLOBAL PROPERTY consistent_preproc_core_checksum)
if(other_checksum AND NOT other_checksum STREQUAL core_checksum)
  message(FATAL_ERROR "${library} and an earlier kit come from different releases. Export both with the same one.")
endif()
set_property(GLOBAL PROPERTY consistent_preproc_core_checksum ${core_checksum})

function(keep_the_bytes target)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  if(NOT MSVC)
    # GCC fuses multiply-adds by default on AArch64, which changes the bytes.
    target_compile_options(${target} PRIVATE -ffp-contract=off)
  endif()
endfunction()

add_library(${library} STATIC ${spec_source})
keep_the_bytes(${library})
add_library(${library}::${library} ALIAS ${library})
target_include_directories(${library} PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>")
if(NOT MSVC)
  target_link_libraries(${library} PUBLIC m)
endif()

set(folders core)
set(programs verify_golden.c example.cpp)
if(EXISTS ${PROJECT_SOURCE_DIR}/cuda) # written by export-c --cuda
  list(APPEND folders cuda)
  list(APPEND programs example_cuda.cpp)
  target_link_libraries(${library} PUBLIC ${CMAKE_DL_LIBS})
endif()

# These are compiled once for all kits. Each library holds them, and the linker takes one copy.
foreach(folder ${folders})
  if(NOT TARGET consistent_preproc_${folder})
    add_library(consistent_preproc_${folder} OBJECT ${${folder}_sources})
    target_include_directories(consistent_preproc_${folder} PRIVATE core)
    keep_the_bytes(consistent_preproc_${folder})
  endif()
  target_sources(${library} PRIVATE $<TARGET_OBJECTS:consistent_preproc_${folder}>)
  target_include_directories(${library} PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/${folder}>")
endforeach()

set(prefix "") # of the programs' targets
if(NOT library STREQUAL "consistent_preproc" AND NOT CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  set(prefix ${library}_)
endif()
foreach(source ${programs})
  get_filename_component(program ${source} NAME_WE)
  add_executable(${prefix}${program} ${source})
  target_link_libraries(${prefix}${program} PRIVATE ${library})
  set_target_properties(${prefix}${program} PROPERTIES
    OUTPUT_NAME ${program} RUNTIME_OUTPUT_DIRECTORY "$<1:${PROJECT_BINARY_DIR}>")
endforeach()
target_compile_definitions(${prefix}verify_golden PRIVATE KIT_CASES="${PROJECT_SOURCE_DIR}/cases")

if(EXISTS ${PROJECT_SOURCE_DIR}/golden_model.h)
  include(onnxruntime.cmake)
  if(TARGET kit::onnxruntime)
    target_compile_definitions(${prefix}verify_golden PRIVATE KIT_HAS_ONNXRUNTIME)
    target_link_libraries(${prefix}verify_golden PRIVATE kit::onnxruntime)
  endif()
endif()

if(CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR) # as a part of your project, it adds nothing to your install
  include(install.cmake)
endif()

enable_testing()
add_test(NAME ${prefix}verify_golden COMMAND ${prefix}verify_golden)
