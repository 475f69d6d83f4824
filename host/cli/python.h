/* Handing the work that runs a model over to the Python package. clquant/_command.py is the other end. */
#ifndef CLI_PYTHON_H
#define CLI_PYTHON_H

#include "cli/cli.h"

/* The options that say how much data to take, for a command's table. */
/* clang-format off */
#define CLI_AMOUNT_OPTIONS \
    {"samples", 0, CLI_UNSIGNED, "N", .help = "How many samples of the data to use."}, \
    {"sample-length", 0, CLI_UNSIGNED, "N", .help = "The most tokens in a sample. By default 512."}, \
    {"seed", 0, CLI_UNSIGNED, "N", .help = "Chooses the text that the model writes itself. By default 0."}
/* clang-format on */

/* Those options with `data`, a path or "self". NULL without memory. */
json_t *cli_python_data(const cli_call *call, const char *data);

/* Text for a request, whatever its bytes. NULL gives null, and a list ends with NULL. */
json_t *cli_python_text(const char *text);
json_t *cli_python_list(const char *const *texts);

/* Takes over `request`, and shows the package's progress and warnings until it gives a result. */
clq_status cli_python_run(cli_call *call, const char *task, json_t *request, json_t **result, clq_error *error);

/* Prints each warning once, although both processes may give it. It suits clq_context_options.on_warning. */
void cli_warn_once(void *user, const char *message);

#endif
