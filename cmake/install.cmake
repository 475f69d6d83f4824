# What `cmake --install` and the Debian package hold. Everything installed finds the rest by relative paths.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS clquant EXPORT clquant INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS clquant_command)
install(DIRECTORY include/clquant TYPE INCLUDE)
install(FILES LICENSE TYPE DOC RENAME copyright)
install(DIRECTORY docs/ TYPE DOC OPTIONAL)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/clquant)
write_basic_package_version_file(clquant-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT clquant NAMESPACE clquant:: FILE clquant-config.cmake DESTINATION ${package_folder})
install(FILES ${PROJECT_BINARY_DIR}/clquant-config-version.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH includes_from_pc ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/clquant.pc.in clquant.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/clquant.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

include(cmake/manual.cmake)

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The clquant project" CACHE STRING "The Debian package's maintainer")
set(CPACK_PACKAGE_DESCRIPTION "The clquant command and C library, with its headers, CMake package and pkg-config file.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
# These are opened at run time, and clquant works without them.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ocl-icd-libopencl1 | libopencl1, pocl-opencl-icd | opencl-icd, libclblast1")
include(CPack)
