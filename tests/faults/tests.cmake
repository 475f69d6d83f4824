# Every __wrap_NAME in injection.c stands between the library and NAME.
set(injection ${CMAKE_CURRENT_LIST_DIR}/injection.c)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${injection})
file(READ ${injection} injection_text)
string(REGEX MATCHALL "\n(WRAP|FAILS_WITH)\\([a-z0-9_]+" wrapped "${injection_text}")
list(TRANSFORM wrapped REPLACE ".*\\(" "LINKER:--wrap=")
target_sources(faults_jobs PRIVATE ${injection})
target_link_options(faults_jobs PRIVATE ${wrapped})
