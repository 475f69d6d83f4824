# What the Python package holds besides its sources. A wheel can have no links, so the library has one plain name.
set(CLQUANT_BUNDLED_LICENSES "" CACHE PATH "A folder with the licences of libraries that will be added to the wheel")

set_property(TARGET clquant PROPERTY VERSION)
set_property(TARGET clquant PROPERTY SOVERSION)
# Dependencies from outside the system's folders, as in a conda environment, must still be found.
set_target_properties(clquant clquant_command PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS clquant LIBRARY DESTINATION clquant)
install(FILES ${PROJECT_BINARY_DIR}/clquant_api.h DESTINATION clquant)
install(TARGETS clquant_command RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
if(CLQUANT_BUNDLED_LICENSES)
  install(DIRECTORY ${CLQUANT_BUNDLED_LICENSES}/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses)
endif()
