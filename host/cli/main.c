#include <errno.h>
#include <signal.h>
#include <string.h>

#include "cli/call.h"

enum {
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
};

#define CLI_COMMAND(name) extern const cli_command cli_##name##_command;
#include "cli/commands.inc"
#undef CLI_COMMAND

const cli_command *cli_command_at(size_t index)
{
#define CLI_COMMAND(name) &cli_##name##_command,
    static const cli_command *const commands[] = {
#include "cli/commands.inc"
        NULL,
    };
    return commands[index];
}

static const char *command_choice(size_t index)
{
    return cli_command_at(index) ? cli_command_at(index)->name : NULL;
}

static clq_status find_command(const char *name, const cli_command **command, clq_error *error)
{
    size_t index = 0;
    CLI_TRY(cli_choose("command", name, command_choice, &index, error));
    *command = cli_command_at(index);
    return CLQ_OK;
}

static bool is_help(const char *argument)
{
    return strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;
}

static clq_status run_command(const cli_command *command, char **arguments, clq_error *error)
{
    for (char **at = arguments; *at && strcmp(*at, "--") != 0; at++) {
        if (is_help(*at)) {
            cli_print_help(command);
            return CLQ_OK;
        }
    }
    cli_call call;
    clq_status status = cli_parse(command, arguments, &call, error);
    if (status == CLQ_OK)
        status = command->run(&call, error);
    cli_call_free(&call);
    return status;
}

/* `arguments` is not empty. */
static clq_status run(char **arguments, const cli_command **command, clq_error *error)
{
    const char *first = arguments[0];
    if (strcmp(first, "--version") == 0 || strcmp(first, "-V") == 0) {
        cli_print("clquant %s\n", clq_version());
    } else if (strcmp(first, "--manual") == 0) {
        cli_print_manual();
    } else if (strcmp(first, "--completion") == 0) {
        return cli_print_completion(arguments[1], error);
    } else if (!is_help(first) && strcmp(first, "help") != 0) {
        if (first[0] == '-')
            return CLI_FAIL(error, CLQ_INVALID_ARGUMENT, "a command must come before '%s'; choose from %s", first,
                            cli_join_choices(command_choice, ", ").text);
        CLI_TRY(find_command(first, command, error));
        return run_command(*command, arguments + 1, error);
    } else if (arguments[1]) {
        CLI_TRY(find_command(arguments[1], command, error));
        cli_print_help(*command);
    } else {
        cli_print_overview(stdout);
    }
    return CLQ_OK;
}

static clq_status flush_results(clq_error *error)
{
    errno = EIO;
    if (fflush(stdout) != 0 || ferror(stdout))
        return CLI_FAIL(error, CLQ_IO_ERROR, "cannot write to standard output: %s", strerror(errno));
    return CLQ_OK;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        cli_print_overview(stderr);
        return EXIT_USAGE;
    }
    /* Past a file size limit, a write should fail as on a full disk rather than end the process. */
    signal(SIGXFSZ, SIG_IGN);
    cli_catch_signals();
    const cli_command *command = NULL;
    clq_error error = {.message = "the command failed"};
    clq_status status = run(argv + 1, &command, &error);
    cli_progress_clear();
    const clq_status flushed = flush_results(status == CLQ_OK ? &error : NULL);
    status = status == CLQ_OK ? flushed : status;
    if (status == CLQ_OK)
        return 0;
    fprintf(stderr, "clquant: %s\n", error.message);
    if (status == CLQ_INVALID_ARGUMENT)
        fprintf(stderr, "See 'clquant %s%s--help'.\n", command ? command->name : "", command ? " " : "");
    return status == CLQ_INVALID_ARGUMENT ? EXIT_USAGE : EXIT_FAILED;
}
