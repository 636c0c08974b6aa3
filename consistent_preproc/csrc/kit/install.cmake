# Installs the library with its headers, a CMake package and a pkg-config file, all under the kit's name.
include(GNUInstallDirs)
set(header_folder ${CMAKE_INSTALL_INCLUDEDIR}/${library})
set(headers preproc_spec.h core/consistent_preproc.h core/cp_spec.h core/cp_other_inputs.h core/cp_predict.h)
set(system_libraries -lm)
if("cuda" IN_LIST folders)
  list(APPEND headers cuda/consistent_preproc_cuda.h)
  set(system_libraries "-lm -ldl")
endif()

target_include_directories(${library} INTERFACE $<INSTALL_INTERFACE:${header_folder}>)
install(TARGETS ${library} EXPORT ${library} ARCHIVE DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(FILES ${headers} DESTINATION ${header_folder})
install(EXPORT ${library} NAMESPACE ${library}:: FILE ${library}Config.cmake
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/${library})

# Its paths start from the file itself, so that the installed tree can be moved, as into a board's root.
file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR}/${library})
file(WRITE ${PROJECT_BINARY_DIR}/${library}.pc "Name: ${library}
Description: One model's preprocessing, from consistent-preproc
Version: ${version}
Cflags: -I\${pcfiledir}/${to_headers}
Libs: -L\${pcfiledir}/.. -l${library} ${system_libraries}
")
install(FILES ${PROJECT_BINARY_DIR}/${library}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# The cases are large, and may hold your images, so only `cmake --install build --component check` installs them.
set(check_folder ${CMAKE_INSTALL_LIBEXECDIR}/${library})
install(TARGETS ${prefix}verify_golden RUNTIME DESTINATION ${check_folder} COMPONENT check EXCLUDE_FROM_ALL)
install(DIRECTORY cases DESTINATION ${check_folder} COMPONENT check EXCLUDE_FROM_ALL)
