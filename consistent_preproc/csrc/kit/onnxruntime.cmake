# Defines the target kit::onnxruntime, if onnxruntime's C API is under ONNXRUNTIME_ROOT or in a usual place.
if(NOT ONNXRUNTIME_ROOT)
  set(ONNXRUNTIME_ROOT "$ENV{ONNXRUNTIME_ROOT}" CACHE PATH "The folder with onnxruntime's include and lib" FORCE)
endif()
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_c_api.h
  HINTS ${ONNXRUNTIME_ROOT}/include PATH_SUFFIXES onnxruntime onnxruntime/core/session)
find_library(ONNXRUNTIME_LIBRARY onnxruntime HINTS ${ONNXRUNTIME_ROOT}/lib ${ONNXRUNTIME_ROOT}/lib64)

# What is found may be too old, or for another machine than a cross-compiler's.
unset(onnxruntime_links CACHE)
if(ONNXRUNTIME_INCLUDE_DIR AND ONNXRUNTIME_LIBRARY)
  include(CheckCSourceCompiles)
  set(CMAKE_REQUIRED_FLAGS -w)
  set(CMAKE_REQUIRED_INCLUDES ${ONNXRUNTIME_INCLUDE_DIR})
  set(CMAKE_REQUIRED_LIBRARIES ${ONNXRUNTIME_LIBRARY})
  check_c_source_compiles("#include <onnxruntime_c_api.h>
    int main(void) { char from_version_10[ORT_API_VERSION >= 10 ? 1 : -1] = {0};
                     return from_version_10[0] + !OrtGetApiBase(); }" onnxruntime_links)
endif()

if(onnxruntime_links AND NOT TARGET kit::onnxruntime)
  add_library(kit::onnxruntime UNKNOWN IMPORTED GLOBAL)
  get_filename_component(beside_onnxruntime ${ONNXRUNTIME_LIBRARY} DIRECTORY)
  set_target_properties(kit::onnxruntime PROPERTIES
    IMPORTED_LOCATION ${ONNXRUNTIME_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${ONNXRUNTIME_INCLUDE_DIR}
    INTERFACE_LINK_DIRECTORIES ${beside_onnxruntime}) # conda's build needs the libstdc++ that it brings
elseif(NOT onnxruntime_links AND ONNXRUNTIME_ROOT)
  message(FATAL_ERROR "${ONNXRUNTIME_ROOT} has no onnxruntime from version 1.10 that this compiler can link")
elseif(NOT onnxruntime_links)
  message(STATUS "No onnxruntime was found, so verify_golden exits 4 unless it gets --no-model. See ONNXRUNTIME_ROOT.")
endif()
