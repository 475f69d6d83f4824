#include "cli/gguf_options.h"

const char *cli_scheme_or_mix_choice(size_t index)
{
    size_t schemes = 0;
    while (clq_checkpoint_scheme_at(schemes))
        schemes++;
    return index < schemes ? clq_checkpoint_scheme_at(index) : clq_gguf_mix_at(index - schemes);
}

clq_status cli_read_gguf_options(const cli_call *call, clq_checkpoint_options *options, clq_error *error)
{
    options->tensor_types = cli_values(call, "tensor-type").items;
    options->output_tensor_type = cli_text(call, "output-tensor-type");
    options->token_embedding_type = cli_text(call, "token-embedding-type");
    options->override_kv = cli_values(call, "override-kv").items;
    options->split_max_tensors = cli_unsigned(call, "split-max-tensors", 0);
    options->keep_split = cli_given(call, "keep-split");
    options->pure = cli_given(call, "pure");
    options->leave_output_tensor = cli_given(call, "leave-output-tensor");
    options->allow_requantize = cli_given(call, "allow-requantize");
    if (cli_given(call, "split-max-tensors") && options->split_max_tensors == 0)
        return CLI_FAIL(error, CLQ_INVALID_ARGUMENT, "--split-max-tensors cannot be 0");
    const char *size = cli_text(call, "split-max-size");
    if (size && clq_bytes_parse(size, &options->split_max_size, NULL) != CLQ_OK)
        return CLI_FAIL(error, CLQ_INVALID_ARGUMENT, "--split-max-size takes a size such as 500M or 48G, not '%s'",
                        size);
    return CLQ_OK;
}
