/* The options of `quantize` that only a GGUF output takes. They have the names that llama.cpp's programs use. */
#ifndef CLI_GGUF_OPTIONS_H
#define CLI_GGUF_OPTIONS_H

#include "cli/cli.h"

/* clang-format off */
#define CLI_GGUF_OPTIONS \
    {"pure", 0, CLI_FLAG, .help = "GGUF: give every matrix the mix's base type."}, \
    {"tensor-type", 0, CLI_TEXT, "REGEX=TYPE", \
     "GGUF: a type for the tensors whose GGUF name matches. The first match counts.", .repeats = true}, \
    {"output-tensor-type", 0, CLI_TEXT, "TYPE", .help = "GGUF: the head's type."}, \
    {"token-embedding-type", 0, CLI_TEXT, "TYPE", .help = "GGUF: the embedding's type."}, \
    {"leave-output-tensor", 0, CLI_FLAG, .help = "GGUF: leave output.weight as it is."}, \
    {"allow-requantize", 0, CLI_FLAG, .help = "GGUF: quantize tensors that are quantized already."}, \
    {"override-kv", 0, CLI_TEXT, "KEY=TYPE:VALUE", "GGUF: set a key. The type is int, float, bool or str.", \
     .repeats = true}, \
    {"split-max-size", 0, CLI_TEXT, "SIZE", .help = "GGUF: split into files of at most this size: 500M, 48G."}, \
    {"split-max-tensors", 0, CLI_UNSIGNED, "N", .help = "GGUF: split into files of at most this many tensors."}, \
    {"keep-split", 0, CLI_FLAG, .help = "GGUF: split the output as the GGUF source is split."}
/* clang-format on */

clq_status cli_read_gguf_options(const cli_call *call, clq_checkpoint_options *options, clq_error *error);

/* The schemes of a folder, and then the mixes. */
const char *cli_scheme_or_mix_choice(size_t index);

#endif
