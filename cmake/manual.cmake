# The manual page and shell completion, which the command prints from its own option tables.
if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
  message(STATUS "No manual page or shell completion: the command cannot run on this machine")
  return()
endif()

function(install_printed file destination)
  add_custom_command(
    OUTPUT printed/${file}
    COMMAND clquant_command ${ARGN} > printed/${file}
    DEPENDS clquant_command
    COMMENT "Writing ${file}")
  target_sources(manual PRIVATE ${PROJECT_BINARY_DIR}/printed/${file})
  install(FILES ${PROJECT_BINARY_DIR}/printed/${file} DESTINATION ${destination})
endfunction()

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/printed)
add_custom_target(manual ALL)
add_dependencies(product manual)
install_printed(clquant.1 ${CMAKE_INSTALL_MANDIR}/man1 --manual)
install_printed(clquant ${CMAKE_INSTALL_DATADIR}/bash-completion/completions --completion bash)
install_printed(clquant.fish ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d --completion fish)
install_printed(clquant.zsh ${CMAKE_INSTALL_DATADIR}/clquant --completion zsh)
