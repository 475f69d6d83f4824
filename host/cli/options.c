/* Parsing arguments against a command's table. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli/call.h"

static const char *device_choice(size_t index)
{
    return (const char *[]){"auto", "cpu", "gpu", "all", "reference", NULL}[index];
}

/* The names are in the order of clq_verify, starting at CLQ_VERIFY_OFF. */
static const char *verify_choice(size_t index)
{
    return (const char *[]){"off", "sample", "all", NULL}[index];
}

const cli_option cli_common_options[] = {
    {"device", 0, CLI_TEXT, "DEVICE",
     "where to compute: an index from 'clquant devices', a list such as 0,1, or a word", .choice = device_choice},
    {"variant", .kind = CLI_TEXT, .value = "NAME", .help = "force a kernel variant, or several with commas"},
    {"verify", 0, CLI_TEXT, "HOW", "how much of each result the reference recomputes; by default a sample",
     .choice = verify_choice},
    {"json", .help = "print the result as JSON"},
    {"force", 'f', .help = "replace an output that exists"},
    {"quiet", 'q', .help = "show no progress bar and no summary"},
    {"help", 'h', .help = "show this help"},
    {0},
};

static bool has_option(const cli_option *table, const char *name)
{
    for (; table && table->name; table++)
        if (strcmp(table->name, name) == 0)
            return true;
    return false;
}

const cli_option *cli_option_at(const cli_command *command, size_t index)
{
    for (const cli_option *option = command->options; option && option->name; option++)
        if (index-- == 0)
            return option;
    for (const cli_option *option = cli_common_options; option->name; option++)
        if (!has_option(command->options, option->name) && index-- == 0)
            return option;
    return NULL;
}

cli_names cli_join_choices(const char *(*choice)(size_t), const char *separator)
{
    cli_names names = {0};
    for (size_t i = 0; choice(i); i++) {
        const size_t used = strlen(names.text);
        snprintf(names.text + used, sizeof names.text - used, "%s%s", i ? separator : "", choice(i));
    }
    return names;
}

clq_status cli_choose(const char *what, const char *name, const char *(*choice)(size_t), size_t *index,
                      clq_error *error)
{
    for (*index = 0; choice(*index); ++*index)
        if (strcasecmp(name, choice(*index)) == 0)
            return CLQ_OK;
    return CLI_FAIL(error, CLQ_INVALID_ARGUMENT, "unknown %s '%s'; choose from %s", what, name,
                    cli_join_choices(choice, ", ").text);
}

static bool names_another_picture_format(const char *path)
{
    static const char *const suffixes[] = {".png", ".pdf", ".jpg", ".jpeg"};
    const char *dot = strrchr(path, '.');
    for (size_t i = 0; dot && i < sizeof suffixes / sizeof *suffixes; i++)
        if (strcasecmp(dot, suffixes[i]) == 0)
            return true;
    return false;
}

static clq_status check_value(const cli_option *option, const char *value, clq_error *error)
{
    char *end = NULL;
    const char *wanted = NULL;
    errno = 0;
    if (option->kind == CLI_UNSIGNED) {
        (void)strtoull(value, &end, 10);
        wanted = errno || strchr(value, '-') || *end || end == value ? "a whole number, 0 or more" : NULL;
    } else if (option->kind == CLI_INTEGER) {
        const long long number = strtoll(value, &end, 10);
        wanted = number < INT32_MIN || number > INT32_MAX || *end || end == value ? "a whole number" : NULL;
    } else if (option->kind == CLI_REAL) {
        wanted = !isfinite(strtod(value, &end)) || *end || end == value ? "a number" : NULL;
    } else if (option->kind == CLI_PATH && !*value) {
        wanted = "a path";
    } else if (option->kind == CLI_PATH && strcmp(option->name, "plot") == 0 && names_another_picture_format(value)) {
        wanted = "an .svg file";
    }
    if (wanted)
        return CLI_FAIL(error, CLQ_INVALID_ARGUMENT, "--%s takes %s, not '%s'", option->name, wanted, value);
    return CLQ_OK;
}

static clq_status append(struct cli_slot *slot, const char *value, clq_error *error)
{
    const char **grown = realloc(slot->values, (slot->count + 2) * sizeof *grown);
    if (!grown)
        return CLI_OUT_OF_MEMORY(error);
    slot->values = grown;
    slot->values[slot->count++] = value;
    slot->values[slot->count] = NULL;
    return CLQ_OK;
}

/* Takes the next argument where the option needs a value and has no `attached` one. */
static clq_status store(struct cli_slot *slot, const char *attached, char ***next, clq_error *error)
{
    const cli_option *option = slot->option;
    if (option->kind == CLI_FLAG && attached)
        return CLI_FAIL(error, CLQ_INVALID_ARGUMENT, "--%s takes no value", option->name);
    if (option->kind == CLI_FLAG)
        return append(slot, "", error);
    if (!attached && (!**next || strncmp(**next, "--", 2) == 0))
        return CLI_FAIL(error, CLQ_INVALID_ARGUMENT, "--%s needs a value%s%s", option->name,
                        option->choice ? "; choose from " : "",
                        option->choice ? cli_join_choices(option->choice, ", ").text : "");
    if (slot->count && !option->repeats)
        return CLI_FAIL(error, CLQ_INVALID_ARGUMENT, "--%s is given twice", option->name);
    const char *value = attached ? attached : *(*next)++;
    CLI_TRY(check_value(option, value, error));
    return append(slot, value, error);
}

static clq_status unknown_option(const cli_call *call, const char *argument, clq_error *error)
{
    cli_names valid = {0};
    for (size_t i = 0; i < call->option_count; i++) {
        const size_t used = strlen(valid.text);
        snprintf(valid.text + used, sizeof valid.text - used, "%s--%s", i ? ", " : "", call->slots[i].option->name);
    }
    return CLI_FAIL(error, CLQ_INVALID_ARGUMENT, "unknown option '%s'; choose from %s", argument, valid.text);
}

/* Options are never abbreviated, because adding one would then break the scripts that abbreviate another. */
static clq_status parse_long(cli_call *call, const char *argument, char ***next, clq_error *error)
{
    const char *name = argument + 2;
    const size_t length = strcspn(name, "=");
    for (struct cli_slot *slot = call->slots; slot < call->slots + call->option_count; slot++)
        if (strlen(slot->option->name) == length && strncmp(name, slot->option->name, length) == 0)
            return store(slot, name[length] ? name + length + 1 : NULL, next, error);
    return unknown_option(call, argument, error);
}

static clq_status parse_letters(cli_call *call, const char *argument, char ***next, clq_error *error)
{
    for (const char *letter = argument + 1; *letter; letter++) {
        size_t i = 0;
        while (i < call->option_count && call->slots[i].option->letter != *letter)
            i++;
        if (i == call->option_count)
            return unknown_option(call, argument, error);
        if (call->slots[i].option->kind != CLI_FLAG)
            return store(&call->slots[i], letter[1] ? letter + 1 + (letter[1] == '=') : NULL, next, error);
        CLI_TRY(store(&call->slots[i], NULL, next, error));
    }
    return CLQ_OK;
}

static clq_status check_complete(const cli_call *call, clq_error *error)
{
    const cli_command *command = call->command;
    const cli_list operands = cli_operands(call);
    if (operands.count < command->min_operands)
        return CLI_FAIL(error, CLQ_INVALID_ARGUMENT, "an argument is missing; usage: clquant %s %s", command->name,
                        command->usage);
    if (operands.count > command->max_operands)
        return CLI_FAIL(error, CLQ_INVALID_ARGUMENT, "unexpected argument '%s'", operands.items[command->max_operands]);
    for (const struct cli_slot *slot = call->slots; slot < call->slots + call->option_count; slot++)
        if (slot->option->required && !slot->count)
            return CLI_FAIL(error, CLQ_INVALID_ARGUMENT, "--%s is required%s%s", slot->option->name,
                            slot->option->choice ? "; choose from " : "",
                            slot->option->choice ? cli_join_choices(slot->option->choice, ", ").text : "");
    return CLQ_OK;
}

clq_status cli_parse(const cli_command *command, char **arguments, cli_call *call, clq_error *error)
{
    *call = (cli_call){.command = command};
    for (; call->option_count < CLI_MAX_OPTIONS && cli_option_at(command, call->option_count); call->option_count++)
        call->slots[call->option_count].option = cli_option_at(command, call->option_count);
    for (bool only_operands = false; *arguments;) {
        const char *argument = *arguments++;
        if (only_operands || argument[0] != '-' || !argument[1])
            CLI_TRY(append(&call->slots[CLI_MAX_OPTIONS], argument, error));
        else if (strcmp(argument, "--") == 0)
            only_operands = true;
        else
            CLI_TRY((argument[1] == '-' ? parse_long : parse_letters)(call, argument, &arguments, error));
    }
    if (cli_given(call, "verify")) {
        size_t index = 0;
        CLI_TRY(cli_choose("--verify level", cli_text(call, "verify"), verify_choice, &index, error));
        call->verify = (clq_verify)(CLQ_VERIFY_OFF + index);
    }
    return check_complete(call, error);
}

void cli_call_free(cli_call *call)
{
    clq_context_destroy(call->context);
    for (size_t i = 0; i <= CLI_MAX_OPTIONS; i++)
        free(call->slots[i].values);
}

cli_list cli_operands(const cli_call *call)
{
    return (cli_list){call->slots[CLI_MAX_OPTIONS].values, call->slots[CLI_MAX_OPTIONS].count};
}

cli_list cli_values(const cli_call *call, const char *option)
{
    for (const struct cli_slot *slot = call->slots; slot < call->slots + call->option_count; slot++)
        if (strcmp(slot->option->name, option) == 0)
            return (cli_list){slot->values, slot->count};
    fprintf(stderr, "clquant: bug: '%s' has no option '%s'\n", call->command->name, option);
    abort();
}

bool cli_given(const cli_call *call, const char *option)
{
    return cli_values(call, option).count > 0;
}

const char *cli_text(const cli_call *call, const char *option)
{
    const cli_list values = cli_values(call, option);
    return values.count ? values.items[values.count - 1] : NULL;
}

uint64_t cli_unsigned(const cli_call *call, const char *option, uint64_t otherwise)
{
    const char *text = cli_text(call, option);
    return text ? strtoull(text, NULL, 10) : otherwise;
}

int32_t cli_integer(const cli_call *call, const char *option, int32_t otherwise)
{
    const char *text = cli_text(call, option);
    return text ? (int32_t)strtol(text, NULL, 10) : otherwise;
}

double cli_real(const cli_call *call, const char *option, double otherwise)
{
    const char *text = cli_text(call, option);
    return text ? strtod(text, NULL) : otherwise;
}
