/* --help, from the commands' tables. */
#include <string.h>
#include <unistd.h>

#include "cli/call.h"

enum {
    NARROWEST = 60,
    WIDEST = 100,
    HELP_COLUMN = 26,
};

/* Prints words from `*column`, breaking lines at spaces and at "\n", and indenting each new one. */
static void print_wrapped(const char *text, int indent, int *column)
{
    const int terminal = cli_terminal_width(STDOUT_FILENO);
    const int width = terminal == 0 || terminal > WIDEST ? WIDEST : terminal < NARROWEST ? NARROWEST : terminal;
    while (*text) {
        const int length = (int)strcspn(text, " \n");
        if (length && *column > indent && *column + 1 + length >= width) {
            printf("\n%*s", indent, "");
            *column = indent;
        }
        if (length)
            *column += printf("%s%.*s", *column > indent ? " " : "", length, text);
        text += length;
        if (*text == '\n' && text[1] && text[1] != '\n') {
            printf("\n\n%*s", indent, "");
            *column = indent;
        }
        text += *text != '\0';
    }
}

static void print_option(const cli_option *option)
{
    int column = option->letter ? printf("  -%c, ", option->letter) : printf("      ");
    column += printf("--%s%s%s", option->name, option->value ? " " : "", option->value ? option->value : "");
    printf("%s%*s", column + 2 > HELP_COLUMN ? "\n" : "", HELP_COLUMN - (column + 2 > HELP_COLUMN ? 0 : column), "");
    column = HELP_COLUMN;
    print_wrapped(option->help, HELP_COLUMN, &column);
    if (option->choice) {
        char choices[sizeof(cli_names) + 2];
        snprintf(choices, sizeof choices, "(%s)", cli_join_choices(option->choice, ", ").text);
        print_wrapped(choices, HELP_COLUMN, &column);
    }
    if (option->repeats)
        print_wrapped("(repeatable)", HELP_COLUMN, &column);
    printf("\n");
}

void cli_print_help(const cli_command *command)
{
    printf("clquant %s: %s\n\nUsage: clquant %s %s\n", command->name, command->summary, command->name,
           command->usage ? command->usage : "");
    if (command->description) {
        printf("\n");
        print_wrapped(command->description, 0, &(int){0});
        printf("\n");
    }
    size_t index = 0;
    for (; command->options && command->options[index].name; index++) {
        printf("%s", index ? "" : "\nOptions:\n");
        print_option(&command->options[index]);
    }
    printf("\nCommon options:\n");
    for (; cli_option_at(command, index); index++)
        print_option(cli_option_at(command, index));
    printf("\nExample:\n");
    for (const char *line = command->example; *line; line += *line == '\n') {
        const int length = (int)strcspn(line, "\n");
        printf("  %.*s\n", length, line);
        line += length;
    }
}

void cli_print_overview(FILE *stream)
{
    fprintf(stream, "clquant quantizes neural networks on any OpenCL device.\n\n"
                    "Usage: clquant COMMAND [ARGUMENT...]\n\nCommands:\n");
    for (size_t i = 0; cli_command_at(i); i++)
        fprintf(stream, "  %-12s %s\n", cli_command_at(i)->name, cli_command_at(i)->summary);
    fprintf(stream, "\nOptions:\n"
                    "  --version            show the version\n"
                    "  --manual             print the manual page, for 'man -l -'\n"
                    "  --completion SHELL   print a completion script (bash, zsh, fish)\n"
                    "\nExample:\n"
                    "  clquant quantize ./model -o ./model-mxfp4 --scheme mxfp4\n"
                    "\n'clquant COMMAND --help' describes a command.\n");
}
