#include "reference/schemes.h"

#define MINIFLOAT(bits_, mantissa, least_exponent, greatest_exponent, largest, largest_code) \
    .bits = (bits_), .mantissa_bits = (mantissa), .min_exponent = (least_exponent),          \
    .max_exponent = (greatest_exponent), .max = (largest), .max_code = (largest_code)

const clqi_element clqi_e4m3 = {MINIFLOAT(8, 3, -6, 8, 448, 0x7E)};
static const clqi_element e5m2 = {MINIFLOAT(8, 2, -14, 15, 57344, 0x7B), .has_infinity = true};
static const clqi_element e3m2 = {MINIFLOAT(6, 2, -2, 4, 28, 0x1F)};
static const clqi_element e2m3 = {MINIFLOAT(6, 3, 0, 2, 7.5F, 0x1F)};
static const clqi_element e2m1 = {MINIFLOAT(4, 1, 0, 2, 6, 0x7)};
static const clqi_element i8 = {.bits = 8, .is_integer = true, .low = -128, .high = 127, .max = 127};
static const clqi_element u8 = {.bits = 8, .is_integer = true, .low = 0, .high = 255, .max = 255};

#define INTEGERS(bits_, search, signed_search)                                                          \
    {                                                                                                   \
        {.bits = (bits_),                                                                               \
         .is_integer = true,                                                                            \
         .low = -(1 << (bits_)) / 2,                                                                    \
         .high = (1 << (bits_)) / 2 - 1,                                                                \
         .max = ((1 << (bits_)) - 1) * 0.5F,                                                            \
         .search_denominator = (search),                                                                \
         .signed_denominator = (signed_search)},                                                        \
        {                                                                                               \
            .bits = (bits_), .is_integer = true, .high = (1 << (bits_)) - 1, .max = (1 << (bits_)) - 1, \
            .search_denominator = (search)                                                              \
        }                                                                                               \
    }

/* For each width, the symmetric element and then the asymmetric one. */
static const clqi_element grouped_integers[][2] = {
    [2] = INTEGERS(2, 22, 18),   [3] = INTEGERS(3, 30, 24),   [4] = INTEGERS(4, 50, 36),   [5] = INTEGERS(5, 100, 72),
    [6] = INTEGERS(6, 180, 128), [7] = INTEGERS(7, 300, 220), [8] = INTEGERS(8, 400, 320),
};

enum {
    NZ = 1 << CLQ_LAYOUT_NZ,
    SWIZZLED = 1 << CLQ_LAYOUT_SWIZZLED,
};

#define MX_BLOCKS .scale_format = CLQ_SCALE_E8M0, .block_rows = 1, .block_columns = 32
#define FLOAT_BLOCKS(rows, columns) .scale_format = CLQ_SCALE_FLOAT, .block_rows = (rows), .block_columns = (columns)
#define FLOOR_FIRST .rules = {CLQ_RULE_FLOOR, CLQ_RULE_RCEIL, CLQ_RULE_EVEN, CLQ_RULE_SEARCH}
#define GROUPED_INTEGERS(name, bits_, levels)                                                     \
    {                                                                                             \
        .info = {name,                                                                            \
                 levels " with a zero point; a scale for 128 columns",                            \
                 .bits = (bits_),                                                                 \
                 .is_integer = true,                                                              \
                 FLOAT_BLOCKS(1, 128),                                                            \
                 .rules = {CLQ_RULE_SEARCH, CLQ_RULE_MAX, CLQ_RULE_SIGNED}},                      \
        .element = &grouped_integers[bits_][0], .asymmetric_element = &grouped_integers[bits_][1] \
    }

static const clqi_scheme schemes[] = {
    {
        .info = {"mxfp4", "E2M1, a power-of-two scale for 32 columns", .bits = 4, MX_BLOCKS,
                 .rules = {CLQ_RULE_EVEN, CLQ_RULE_FLOOR, CLQ_RULE_RCEIL, CLQ_RULE_SEARCH}},
        .element = &e2m1,
        .layouts = SWIZZLED,
    },
    {
        .info = {"mxfp8", "E4M3, a power-of-two scale for 32 columns", .bits = 8, MX_BLOCKS,
                 .rules = {CLQ_RULE_RCEIL, CLQ_RULE_FLOOR, CLQ_RULE_EVEN, CLQ_RULE_SEARCH}},
        .element = &clqi_e4m3,
        .layouts = NZ | SWIZZLED,
    },
    {
        .info = {"mxfp8-e5m2", "E5M2, a power-of-two scale for 32 columns", .bits = 8, MX_BLOCKS, FLOOR_FIRST},
        .element = &e5m2,
        .layouts = NZ | SWIZZLED,
    },
    {
        .info = {"mxfp6-e3m2", "E3M2, a power-of-two scale for 32 columns", .bits = 6, MX_BLOCKS, FLOOR_FIRST},
        .element = &e3m2,
        .layouts = SWIZZLED,
    },
    {
        .info = {"mxfp6-e2m3", "E2M3, a power-of-two scale for 32 columns", .bits = 6, MX_BLOCKS, FLOOR_FIRST},
        .element = &e2m3,
        .layouts = SWIZZLED,
    },
    {
        .info = {"nvfp4", "E2M1, an E4M3 scale for 16 columns and one f32 for the tensor", .bits = 4,
                 .scale_format = CLQ_SCALE_E4M3, .block_rows = 1, .block_columns = 16,
                 .rules = {CLQ_RULE_SEARCH, CLQ_RULE_MAX}},
        .element = &e2m1,
        .layouts = SWIZZLED,
    },
    {
        .info = {"fp8", "E4M3, a scale for each row", .bits = 8, FLOAT_BLOCKS(1, 0), .rules = {CLQ_RULE_MAX}},
        .element = &clqi_e4m3,
    },
    {
        .info = {"fp8-block", "E4M3, a scale for 128 x 128", .bits = 8, FLOAT_BLOCKS(128, 128),
                 .rules = {CLQ_RULE_MAX}},
        .element = &clqi_e4m3,
    },
    {
        .info = {"int8", "-128..127, a scale for each row", .bits = 8, .is_integer = true, FLOAT_BLOCKS(1, 0),
                 .rules = {CLQ_RULE_MAX}},
        .element = &i8,
    },
    {
        .info = {"uint8", "0..255, a scale and a zero point for each row", .bits = 8, .is_integer = true,
                 FLOAT_BLOCKS(1, 0), .rules = {CLQ_RULE_MAX}},
        .element = &u8,
        .asymmetric_element = &u8,
    },
    GROUPED_INTEGERS("int4", 4, "-8..7, or 0..15"),
    GROUPED_INTEGERS("int2", 2, "-2..1, or 0..3"),
    GROUPED_INTEGERS("int3", 3, "-4..3, or 0..7"),
    GROUPED_INTEGERS("int5", 5, "-16..15, or 0..31"),
    GROUPED_INTEGERS("int6", 6, "-32..31, or 0..63"),
    GROUPED_INTEGERS("int7", 7, "-64..63, or 0..127"),
    GROUPED_INTEGERS("int8-group", 8, "-128..127, or 0..255"),
};

const clqi_scheme *clqi_scheme_at(size_t index)
{
    return index < sizeof schemes / sizeof schemes[0] ? &schemes[index] : NULL;
}
