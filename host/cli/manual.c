/* The manual page and the shell completion scripts, from the commands' tables. */
#include <string.h>

#include "cli/call.h"

/* `line_break` stands for each newline. A leading \& keeps a line from being read as a request. */
static void print_roff(const char *text, const char *line_break)
{
    printf("\\&");
    for (; *text; text++) {
        if (*text == '\n')
            printf("%s\\&", text[1] ? line_break : "");
        else if (*text == '-' || *text == '\\' || *text == '\'')
            printf("%s", *text == '-' ? "\\-" : *text == '\\' ? "\\e" : "\\(aq");
        else
            putchar(*text);
    }
}

static void print_roff_options(const cli_option *option)
{
    for (; option && option->name; option++) {
        printf(".TP\n\\fB");
        if (option->letter)
            printf("\\-%c, ", option->letter);
        printf("\\-\\-");
        print_roff(option->name, "");
        printf("\\fR \\fI%s\\fR\n", option->value ? option->value : "");
        print_roff(option->help, " ");
        if (option->choice) {
            printf(" (");
            print_roff(cli_join_choices(option->choice, ", ").text, "");
            printf(")");
        }
        printf("%s\n", option->repeats ? " (repeatable)" : "");
    }
}

void cli_print_manual(void)
{
    printf(".TH CLQUANT 1 \"\" \"clquant %s\"\n.SH NAME\nclquant \\- quantize neural networks on any OpenCL device\n"
           ".SH SYNOPSIS\n\\fBclquant\\fR \\fICOMMAND\\fR [\\fIARGUMENT\\fR...]\n.SH COMMANDS\n",
           clq_version());
    for (size_t i = 0; cli_command_at(i); i++) {
        const cli_command *command = cli_command_at(i);
        printf(".SS\nclquant %s ", command->name);
        print_roff(command->usage ? command->usage : "", " ");
        printf("\n");
        print_roff(command->description ? command->description : command->summary, "\n.PP\n");
        printf("\n");
        print_roff_options(command->options);
        printf(".PP\n.EX\n");
        print_roff(command->example, "\n");
        printf("\n.EE\n");
    }
    printf(".SH COMMON OPTIONS\n");
    print_roff_options(cli_common_options);
    printf(".SH EXIT STATUS\n0 on success, 2 on wrong usage, and 1 otherwise.\n");
}

static void print_bash_command(const cli_command *command)
{
    const cli_option *option;
    for (size_t i = 0; (option = cli_option_at(command, i)); i++)
        if (option->choice)
            printf("    %s,--%s,*) words='%s' ;;\n", command->name, option->name,
                   cli_join_choices(option->choice, " ").text);
    printf("    %s,*,-*) words='", command->name);
    for (size_t i = 0; (option = cli_option_at(command, i)); i++)
        printf("%s--%s", i ? " " : "", option->name);
    printf("' ;;\n");
}

static void print_bash(void)
{
    printf("_clquant() {\n    local word=${COMP_WORDS[COMP_CWORD]} words=\n"
           "    case ${COMP_WORDS[1]},${COMP_WORDS[COMP_CWORD-1]},$word in\n");
    for (size_t i = 0; cli_command_at(i); i++)
        print_bash_command(cli_command_at(i));
    printf("    esac\n    if ((COMP_CWORD == 1)); then words='");
    for (size_t i = 0; cli_command_at(i); i++)
        printf("%s ", cli_command_at(i)->name);
    printf("--help --version'; fi\n    COMPREPLY=($(compgen -W \"$words\" -- \"$word\"))\n}\n"
           "complete -o default -F _clquant clquant\n");
}

static void print_fish_description(const char *text)
{
    printf(" -d '");
    for (; *text && *text != '\n'; text++)
        printf("%s%c", strchr("'\\", *text) ? "\\" : "", *text);
    printf("'\n");
}

static void print_fish(void)
{
    for (size_t row = 0; cli_command_at(row); row++) {
        const cli_command *command = cli_command_at(row);
        printf("complete -c clquant -n __fish_use_subcommand -f -a %s", command->name);
        print_fish_description(command->summary);
        const cli_option *option;
        for (size_t i = 0; (option = cli_option_at(command, i)); i++) {
            printf("complete -c clquant -n '__fish_seen_subcommand_from %s' -l %s", command->name, option->name);
            if (option->letter)
                printf(" -s %c", option->letter);
            if (option->kind != CLI_FLAG)
                printf(" -%c", option->kind == CLI_PATH ? 'r' : 'x');
            if (option->choice)
                printf(" -a '%s'", cli_join_choices(option->choice, " ").text);
            print_fish_description(option->help);
        }
    }
}

static const char *shell_choice(size_t index)
{
    return (const char *[]){"bash", "zsh", "fish", NULL}[index];
}

clq_status cli_print_completion(const char *shell, clq_error *error)
{
    enum {
        BASH,
        ZSH,
        FISH
    };
    size_t index = BASH;
    CLI_TRY(cli_choose("shell", shell ? shell : "", shell_choice, &index, error));
    if (index == ZSH)
        printf("autoload -U +X bashcompinit && bashcompinit\n");
    if (index == FISH)
        print_fish();
    else
        print_bash();
    return CLQ_OK;
}
