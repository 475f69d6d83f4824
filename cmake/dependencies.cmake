# Finds what the build needs, and names everything that is missing at once.
find_package(Threads REQUIRED)
find_package(PkgConfig)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(Jansson IMPORTED_TARGET jansson)
  pkg_check_modules(PCRE2 IMPORTED_TARGET libpcre2-8)
endif()
# Headers only: the ICD loader is opened at run time, so the library also loads where there is none.
find_path(OPENCL_INCLUDE_DIR CL/cl.h)

if(NOT Jansson_FOUND OR NOT PCRE2_FOUND OR NOT OPENCL_INCLUDE_DIR)
  message(FATAL_ERROR "Building clquant needs pkg-config, Jansson, PCRE2 and the OpenCL headers. Install them with one of:\n"
                      "  apt-get install pkg-config libjansson-dev libpcre2-dev opencl-c-headers\n"
                      "  dnf install pkgconf jansson-devel pcre2-devel opencl-headers\n")
endif()
set(CLQUANT_DEPENDENCIES PkgConfig::Jansson PkgConfig::PCRE2 Threads::Threads m ${CMAKE_DL_LIBS})
