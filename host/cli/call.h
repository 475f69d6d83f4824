/* The framework's own parts. Commands include cli/cli.h alone. */
#ifndef CLI_CALL_H
#define CLI_CALL_H

#include <stdio.h>

#include "cli/cli.h"

enum {
    CLI_MAX_OPTIONS = 64, /* of one command, with the common ones */
};

struct cli_call {
    const cli_command *command;
    /* The command's options and then the common ones; the last slot's values are the operands. */
    struct cli_slot {
        const cli_option *option;
        const char **values;
        size_t count;
    } slots[CLI_MAX_OPTIONS + 1];
    size_t option_count;
    clq_verify verify;
    clq_context *context;
};

extern const cli_option cli_common_options[];

/* Returns NULL after the last. */
const cli_command *cli_command_at(size_t index);

/* Steps through the command's own options, then the common ones that it does not replace. Returns NULL after the
 * last. */
const cli_option *cli_option_at(const cli_command *command, size_t index);

/* `arguments` follow the command's name and end with NULL. Call cli_call_free() even if this fails. */
clq_status cli_parse(const cli_command *command, char **arguments, cli_call *call, clq_error *error);
void cli_call_free(cli_call *call);

void cli_print_overview(FILE *stream);
void cli_print_help(const cli_command *command);
void cli_print_manual(void);
clq_status cli_print_completion(const char *shell, clq_error *error);

/* "a, b, c" */
typedef struct cli_names {
    char text[4096];
} cli_names;

cli_names cli_join_choices(const char *(*choice)(size_t), const char *separator);

/* Returns the width of the terminal at `descriptor`, or 0 if it is not a terminal. */
int cli_terminal_width(int descriptor);

void cli_catch_signals(void);

/* Wipes the progress bar, before anything else is printed. */
void cli_progress_clear(void);
bool cli_progress_update(void *call, const clq_progress *progress);

#endif
