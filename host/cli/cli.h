/* What a command is, and what the framework does for it.
 *
 * commands/NAME.c defines `const cli_command cli_NAME_command`. Its tables drive parsing, --help, the manual page and
 * shell completion. Every command also takes --device, --variant, --verify, --json, --force, --quiet and --help. */
#ifndef CLI_CLI_H
#define CLI_CLI_H

#include <jansson.h>

#include "clquant/clquant.h"

#define CLI_PRINTF(format_index) __attribute__((format(printf, (format_index), (format_index) + 1)))

#define CLI_TRY(call)                         \
    do {                                      \
        const clq_status try_status = (call); \
        if (try_status != CLQ_OK)             \
            return try_status;                \
    } while (0)

/* A value that does not fit its kind is refused before the command runs. */
typedef enum cli_kind {
    CLI_FLAG,
    CLI_TEXT,
    CLI_PATH,     /* text that completes as a file name */
    CLI_UNSIGNED, /* 0 to 2^64 - 1 */
    CLI_INTEGER,  /* fits an int32_t */
    CLI_REAL,     /* finite */
} cli_kind;

typedef struct cli_option {
    const char *name; /* without the dashes; NULL ends a table */
    char letter;      /* of its short form, or 0 */
    cli_kind kind;
    const char *value; /* what the help calls its value: "FILE" */
    const char *help;  /* any length; it is wrapped */
    /* Names for the help and for completion, NULL past the last. The command or the library checks the value. */
    const char *(*choice)(size_t index);
    bool required;
    bool repeats; /* otherwise giving it twice is an error */
} cli_option;

typedef struct cli_call cli_call;

typedef struct cli_command {
    const char *name;
    const char *summary;     /* one line, without a full stop */
    const char *usage;       /* what follows the name: "FILE -o OUT --scheme NAME" */
    const char *description; /* wrapped; "\n" ends a paragraph. May be NULL */
    const char *example;     /* whole commands, one a line */
    size_t min_operands;
    size_t max_operands;       /* SIZE_MAX for any number */
    const cli_option *options; /* may be NULL */
    /* A failure is printed, and exits with 2 for CLQ_INVALID_ARGUMENT and 1 otherwise. */
    clq_status (*run)(cli_call *call, clq_error *error);
} cli_command;

/* The arguments. An option goes by its long name, and must be in the command's table or a common one. */
typedef struct cli_list {
    const char *const *items; /* NULL if there are none; else they end with NULL */
    size_t count;
} cli_list;

cli_list cli_operands(const cli_call *call);
cli_list cli_values(const cli_call *call, const char *option);
bool cli_given(const cli_call *call, const char *option);
const char *cli_text(const cli_call *call, const char *option); /* NULL if it is not given */
uint64_t cli_unsigned(const cli_call *call, const char *option, uint64_t otherwise);
int32_t cli_integer(const cli_call *call, const char *option, int32_t otherwise);
double cli_real(const cli_call *call, const char *option, double otherwise);

/* Finds the index of `name` among the choices. The error says "unknown WHAT" and lists them. */
clq_status cli_choose(const char *what, const char *name, const char *(*choice)(size_t), size_t *index,
                      clq_error *error);

/* Choices that several commands share. */
const char *cli_scheme_choice(size_t index);
const char *cli_scale_rule_choice(size_t index);
const char *cli_float_dtype_choice(size_t index);

/* The context that the common options ask for, opened on first use and destroyed by the framework. Its warnings go to
 * stderr, its progress to a bar on a terminal, and Ctrl-C or SIGTERM cancels its jobs. */
clq_status cli_context(cli_call *call, clq_context **context, clq_error *error);

/* The options of that context, for a command that opens its own. */
clq_context_options cli_context_options(cli_call *call);

/* Progress counts bytes unless this names another unit: "cases". */
void cli_progress_unit(const char *unit);

/* Whether Ctrl-C or SIGTERM has come. A second one ends the process at once. */
bool cli_interrupted(void);

void cli_error_set(clq_error *error, clq_status status, const char *format, ...) CLI_PRINTF(3);
#define CLI_FAIL(error, status, ...) (cli_error_set((error), (status), __VA_ARGS__), (status))
#define CLI_OUT_OF_MEMORY(error) CLI_FAIL((error), CLQ_OUT_OF_MEMORY, "out of memory")

/* Results, on stdout. Each line is made printable, so it may hold names from a file; the format's own newlines are
 * kept. The framework turns a failed write into an error. --quiet silences only the bar and what a command prints with
 * cli_summary(): use that where the real result is a file. */
void cli_print(const char *format, ...) CLI_PRINTF(1);
void cli_summary(const cli_call *call, const char *format, ...) CLI_PRINTF(2);
void cli_warn(const char *format, ...) CLI_PRINTF(1);

/* Prints `value` and releases it. NULL, as from a failed json_pack(), is CLQ_OUT_OF_MEMORY. */
clq_status cli_print_json(json_t *value, clq_error *error);

/* Returns a JSON null for a NaN or an infinity. */
json_t *cli_json_real(double value);

/* Takes any bytes, such as a path: invalid UTF-8 becomes '?'. NULL gives null. */
json_t *cli_json_text(const char *text);
json_t *cli_json_shape(const uint64_t *shape, uint32_t rank);

/* Takes over `value`. Without memory the array becomes NULL, which makes whatever holds it fail too. */
void cli_json_append(json_t **array, json_t *value);

/* Short texts, returned by value: cli_print("%s\n", cli_bytes(size).text). */
typedef struct cli_label {
    char text[192];
} cli_label;

cli_label cli_bytes(uint64_t bytes);                       /* "1.50 GiB" */
cli_label cli_seconds(double seconds);                     /* "12 ms", "3.4 s", "2 min 05 s" */
cli_label cli_decibels(double snr_db);                     /* "19.05 dB", or "exact" for infinity */
cli_label cli_shape(const uint64_t *shape, uint32_t rank); /* "[2, 128]" */

/* Seconds on a clock that never goes back. */
double cli_now(void);

#endif
