#include "reference/gguf/types.h"

#include <float.h>

static const clqi_gguf_type types[] = {
    {
        .info = {"Q4_0", "Q4_0", .id = 2, .block_values = 32, .block_bytes = 18},
        .run_values = 32,
        .codes = {-8, 7, .low = {2, 4, 16}},
        .effort = {6, 0.25F, .trials = 17},
    },
    {
        .info = {"Q4_1", "Q4_1", .id = 3, .block_values = 32, .block_bytes = 20},
        .run_values = 32,
        .has_minimum = true,
        .m_offset = 2,
        .codes = {0, 15, .low = {4, 4, 16}},
        .effort = {13.5F, 0.2F, .trials = 16, .refinements = 1},
    },
    {
        .info = {"Q5_0", "Q5_0", .id = 6, .block_values = 32, .block_bytes = 22},
        .run_values = 32,
        .codes = {-16, 15, .low = {6, 4, 16}, .high = {2, 1, 1}},
        .effort = {11.5F, 0.375F, .trials = 18},
    },
    {
        .info = {"Q5_1", "Q5_1", .id = 7, .block_values = 32, .block_bytes = 24},
        .run_values = 32,
        .has_minimum = true,
        .m_offset = 2,
        .codes = {0, 31, .low = {8, 4, 16}, .high = {4, 1, 1}},
        .effort = {28, 0.25F, .trials = 16, .refinements = 1},
    },
    {
        .info = {"Q8_0", "Q8_0", .id = 8, .block_values = 32, .block_bytes = 34},
        .run_values = 32,
        .codes = {-127, 127, .low = {2, 8, 32}},
        .effort = {120, 1, .trials = 8},
    },
    {
        .info = {"Q2_K", "Q2_K", .id = 10, .block_values = 256, .block_bytes = 84},
        .run_values = 16,
        .scaling = CLQI_GGUF_TWO_LEVEL,
        .has_minimum = true,
        .d_offset = 80,
        .m_offset = 82,
        .codes = {0, 3, .low = {16, 2, 32}},
        .scales = {0, 15, .low = {0, 4, 16}},
        .effort = {2.5F, 0.15F, .trials = 12, .refinements = 1, .scale_tries = 2, .minimum_tries = 2},
    },
    {
        .info = {"Q3_K", "Q3_K", .id = 11, .block_values = 256, .block_bytes = 110},
        .run_values = 16,
        .scaling = CLQI_GGUF_TWO_LEVEL,
        .d_offset = 108,
        .codes = {-4, 3, .low = {32, 2, 32}, .high = {0, 1, 32}},
        .scales = {-32, 31, .low = {96, 4, 8}, .high = {104, 2, 4}},
        .effort = {2.875F, 0.375F, .trials = 8, .scale_tries = 2, .minimum_tries = 1},
    },
    {
        .info = {"Q4_K", "Q4_K", .id = 12, .block_values = 256, .block_bytes = 144},
        .run_values = 32,
        .scaling = CLQI_GGUF_TWO_LEVEL,
        .has_minimum = true,
        .m_offset = 2,
        .codes = {0, 15, .low = {16, 4, 32}},
        .scales = {0, 63, .low = {4, 6, 1}},
        .effort = {13.5F, 0.2F, .trials = 16, .refinements = 1, .scale_tries = 2, .minimum_tries = 2},
    },
    {
        .info = {"Q5_K", "Q5_K", .id = 13, .block_values = 256, .block_bytes = 176},
        .run_values = 32,
        .scaling = CLQI_GGUF_TWO_LEVEL,
        .has_minimum = true,
        .m_offset = 2,
        .codes = {0, 31, .low = {48, 4, 32}, .high = {16, 1, 32}},
        .scales = {0, 63, .low = {4, 6, 1}},
        .effort = {28, 0.25F, .trials = 16, .refinements = 1, .scale_tries = 3, .minimum_tries = 2},
    },
    {
        .info = {"Q6_K", "Q6_K", .id = 14, .block_values = 256, .block_bytes = 210},
        .run_values = 16,
        .scaling = CLQI_GGUF_TWO_LEVEL,
        .d_offset = 208,
        .codes = {-32, 31, .low = {0, 4, 64}, .high = {128, 2, 32}},
        .scales = {-128, 127, .low = {192, 8, 1}},
        .effort = {24, 0.5F, .trials = 18, .scale_tries = 2, .minimum_tries = 1},
    },
    {
        .info = {"IQ4_NL", "IQ4_NL", .id = 20, .block_values = 32, .block_bytes = 18},
        .run_values = 32,
        .levels = CLQI_GGUF_IQ4,
        .codes = {0, 15, .low = {2, 4, 16}},
        .effort = {99, 3.5F, .trials = 16},
    },
    {
        .info = {"IQ4_XS", "IQ4_XS", .id = 23, .block_values = 256, .block_bytes = 136},
        .run_values = 32,
        .levels = CLQI_GGUF_IQ4,
        .scaling = CLQI_GGUF_TWO_LEVEL,
        .codes = {0, 15, .low = {8, 4, 16}},
        .scales = {-32, 31, .low = {4, 4, 1}, .high = {2, 2, 1}},
        .effort = {99, 3.5F, .trials = 16, .scale_tries = 2, .minimum_tries = 1},
    },
    {
        .info = {"gguf-mxfp4", "MXFP4", .id = 39, .block_values = 32, .block_bytes = 17},
        .run_values = 32,
        .levels = CLQI_GGUF_FP4,
        .scaling = CLQI_GGUF_E8M0,
        .codes = {0, 15, .low = {1, 4, 16}},
        /* From 253 on, the largest level would decode to infinity. */
        .scales = {0, 252, .low = {0, 8, 1}},
        .effort = {.scale_tries = 3, .minimum_tries = 1},
    },
    {
        .info = {"gguf-nvfp4", "NVFP4", .id = 40, .block_values = 64, .block_bytes = 36},
        .run_values = 16,
        .levels = CLQI_GGUF_FP4,
        .scaling = CLQI_GGUF_E4M3,
        .codes = {0, 15, .low = {4, 4, 8}},
        .scales = {0, 126, .low = {0, 8, 1}},
        .effort = {.scale_tries = 9, .minimum_tries = 1},
    },
};

const clqi_gguf_type *clqi_gguf_type_at(size_t index)
{
    return index < sizeof types / sizeof types[0] ? &types[index] : NULL;
}

float clqi_gguf_largest_value(const clqi_gguf_type *type)
{
    return type->scaling == CLQI_GGUF_E8M0 ? FLT_MAX : type->scaling == CLQI_GGUF_E4M3 ? 6 * 448 : 65504;
}
