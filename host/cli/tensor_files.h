/* What the commands on tensor files share. */
#ifndef CLI_TENSOR_FILES_H
#define CLI_TENSOR_FILES_H

#include "cli/cli.h"

enum {
    CLI_SHOWN_TENSORS = 20, /* in a table, without --all */
};

#define CLI_ALL_OPTION                                         \
    {                                                          \
        "all", .help = "list every tensor, not just the worst" \
    }

/* --dtype and --shape, which may be absent. */
typedef struct cli_array {
    clq_dtype dtype;
    uint32_t rank;
    uint64_t shape[CLQ_MAX_RANK];
} cli_array;

clq_status cli_read_array(const cli_call *call, cli_array *array, clq_error *error);

/* Reads f32, f16 or bf16. The result is CLQ_DTYPE_DEFAULT if the option is not given. */
clq_status cli_read_float_dtype(const cli_call *call, const char *option, clq_dtype *dtype, clq_error *error);

/* Returns the width that a column needs to hold `name` too, up to a limit. */
int cli_widen(int width, const char *name);

/* Describes a format as "mxfp4, even rule", followed by any options that are not the scheme's defaults. */
cli_label cli_format_label(const clq_quantize_options *format);
json_t *cli_json_format(const clq_quantize_options *format);

/* The first gives --json the files, the device and the totals. The second adds each tensor. */
json_t *cli_json_totals(const clq_context *context, const char *operation, const char *input, const char *output,
                        const clq_cast_summary *summary);
json_t *cli_json_cast_report(const clq_context *context, const char *operation, const char *input, const char *output,
                             const clq_cast_report *report);

#endif
