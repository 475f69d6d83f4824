/* Other tools' quantized layouts, packed here by hand. `./dev makers` checks the same against the tools themselves. */
#include <math.h>
#include <string.h>

#include "support/models.h"

#define LAYER "model.layers.0.mlp.down_proj"
#define EXPERTS "model.layers.0.mlp.experts"
#define CONFIG(fields) "{\"model_type\": \"llama\", \"quantization_config\": {" fields "}}"
#define GPTQ(bits, more) CONFIG("\"quant_method\": \"gptq\", \"bits\": " #bits ", \"group_size\": 32" more)
#define AWQ(more) CONFIG("\"quant_method\": \"awq\", \"bits\": 4, \"group_size\": 32" more)
#define FP8(more) CONFIG("\"quant_method\": \"fp8\"" more)
#define PART(name, dtype, rows, columns, values)                    \
    {                                                               \
        LAYER "." name, dtype, 2, {rows, columns}, .data = (values) \
    }
#define SCALAR(name, value)                        \
    {                                              \
        LAYER "." name, "F32", 0, .data = &(float) \
        {                                          \
            value                                  \
        }                                          \
    }

/* More rows than one band of a transposed layout. */
enum {
    ROWS = 288,
    COLUMNS = 96,
    GROUP = 32,
    GROUPS = COLUMNS / GROUP,
};

static const float e2m1[16] = {0, 0.5F, 1, 1.5F, 2, 3, 4, 6, -0.0F, -0.5F, -1, -1.5F, -2, -3, -4, -6};

static void *zeros(size_t bytes)
{
    return free_after_test(calloc(bytes, 1));
}

static uint32_t noise(size_t first, size_t second, uint32_t bits)
{
    return (uint32_t)((first * 1000003 + second + 1) * 0x9E3779B97F4A7C15U >> (64 - bits));
}

/* Also requires that reading in small tiles gives what reading the whole does. */
static const float *decoded(const char *name)
{
    assert_runs("dequantize model -o out --force --dtype f32 --verify all" ON_DEVICE);
    assert_runs("quantize model -o tiled --force --scheme mxfp8 --tile-bytes 4000" ON_QUICK_DEVICE);
    assert_runs("quantize out -o whole --force --scheme mxfp8" ON_QUICK_DEVICE);
    assert_runs("compare --exact tiled whole" ON_QUICK_DEVICE);
    return read_tensor("out/model.safetensors", name).data;
}

static void assert_refused(const char *cause)
{
    assert_exits(1, cause, "dequantize model -o refused" ON_QUICK_DEVICE);
    assert_false(path_exists("refused"));
}

/* Sets field `index` of a little-endian bit stream whose words are `stride` apart. */
static void put(uint32_t *words, size_t stride, size_t index, uint32_t bits, uint32_t value)
{
    for (size_t bit = 0; bit < bits; bit++)
        words[(index * bits + bit) / 32 * stride] |= (value >> bit & 1) << (index * bits + bit) % 32;
}

typedef struct integer_layer {
    uint32_t bits;
    int32_t groups[COLUMNS];
    uint32_t *codes, *zero_points;
    float *scales;
} integer_layer;

static integer_layer start_layer(uint32_t bits, bool is_shuffled)
{
    integer_layer layer = {.bits = bits,
                           .codes = zeros((size_t)ROWS * COLUMNS),
                           .zero_points = zeros((size_t)ROWS * GROUPS),
                           .scales = zeros(sizeof(float) * ROWS * GROUPS)};
    for (int column = 0; column < COLUMNS; column++)
        layer.groups[column] = (is_shuffled ? column * 7 % COLUMNS : column) / GROUP;
    return layer;
}

static float scale_at(size_t row, size_t group)
{
    return (float)(noise(row, group, 6) + 1) / 64;
}

/* Never 0, which GPTQ's version 1 cannot hold in a field alone. */
static uint32_t zero_point_at(size_t row, size_t group, uint32_t bits)
{
    return 1 + noise(group, row, 16) % ((1U << bits) - 1);
}

static void assert_integers(const integer_layer *layer)
{
    const float *values = decoded(LAYER ".weight");
    for (size_t row = 0; row < ROWS; row++) {
        for (size_t column = 0; column < COLUMNS; column++) {
            const size_t group = (size_t)layer->groups[column];
            const float steps = (float)noise(row, column, layer->bits) - (float)zero_point_at(row, group, layer->bits);
            assert_true(values[row * COLUMNS + column] == steps * scale_at(row, group));
        }
    }
}

static void write_gptq(const char *config, const integer_layer *layer)
{
    const uint32_t bits = layer->bits;
    WRITE_MODEL("model", config, PART("qweight", "I32", COLUMNS * bits / 32, ROWS, layer->codes),
                PART("qzeros", "I32", GROUPS, ROWS * bits / 32, layer->zero_points),
                PART("scales", "F32", GROUPS, ROWS, layer->scales),
                {LAYER ".g_idx", "I32", 1, {COLUMNS}, .data = layer->groups});
}

static integer_layer pack_gptq(uint32_t bits, bool is_v1, bool is_shuffled)
{
    const integer_layer layer = start_layer(bits, is_shuffled);
    for (size_t row = 0; row < ROWS; row++) {
        for (size_t column = 0; column < COLUMNS; column++)
            put(layer.codes + row, ROWS, column, bits, noise(row, column, bits));
        for (size_t group = 0; group < GROUPS; group++) {
            put(layer.zero_points + group * ROWS * bits / 32, 1, row, bits, zero_point_at(row, group, bits) - is_v1);
            layer.scales[group * ROWS + row] = scale_at(row, group);
        }
    }
    return layer;
}

static void decodes_gptq(void **state)
{
    (void)state;
    static const struct {
        const char *config;
        uint32_t bits;
        bool is_v1, is_shuffled;
    } cases[] = {
        {GPTQ(4, ""), 4, true, false},
        {GPTQ(4, ", \"checkpoint_format\": \"gptq_v2\""), 4, false, true},
        {GPTQ(8, ", \"format\": \"gptq\""), 8, true, false},
        {GPTQ(3, ""), 3, true, true},
        {GPTQ(4, ", \"dynamic\": {\"down\": {\"bits\": 2}}"), 2, true, false},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        const integer_layer layer = pack_gptq(cases[i].bits, cases[i].is_v1, cases[i].is_shuffled);
        write_gptq(cases[i].config, &layer);
        assert_integers(&layer);
    }
}

static void reads_the_config_of_an_older_gptq_model(void **state)
{
    (void)state;
    const integer_layer layer = pack_gptq(4, true, false);
    write_gptq(LLAMA_CONFIG, &layer);
    assert_refused("no config says whether by GPTQ or by AWQ");
    write_text("model/quantize_config.json", "{\"bits\": 4, \"group_size\": 32}");
    assert_integers(&layer);
    assert_false(path_exists("out/quantize_config.json"));
}

static void refuses_gptq_that_contradicts_itself(void **state)
{
    (void)state;
    integer_layer layer = pack_gptq(4, true, false);
    write_gptq(GPTQ(8, ""), &layer);
    assert_refused("qzeros I32 [3, 36]");
    write_gptq(CONFIG("\"quant_method\": \"gptq\", \"bits\": 4, \"group_size\": 64"), &layer);
    assert_refused("3 groups in 96 inputs");
    write_gptq(GPTQ(4, ", \"checkpoint_format\": \"marlin\""), &layer);
    assert_refused("gptq (marlin)");
    write_gptq(GPTQ(4, ", \"rotation\": \"hadamard\""), &layer);
    assert_refused("rotated weights");
    memset(layer.zero_points, 0x88, ROWS * GROUPS / 2);
    write_gptq(GPTQ(4, ", \"sym\": true"), &layer);
    assert_refused("read as GPTQ v1 a zero point is 9, not 8");
    for (int32_t group = -1; group <= GROUPS; group += 2) {
        layer.groups[5] = group;
        write_gptq(GPTQ(4, ""), &layer);
        assert_refused("its g_idx does not sort the inputs into 3 groups of 32");
    }
}

static void decodes_awq(void **state)
{
    (void)state;
    static const size_t outputs_in_a_word[8] = {0, 2, 4, 6, 1, 3, 5, 7};
    const integer_layer layer = start_layer(4, false);
    for (size_t place = 0; place < ROWS; place++) {
        const size_t row = place / 8 * 8 + outputs_in_a_word[place % 8];
        for (size_t column = 0; column < COLUMNS; column++)
            put(layer.codes + column * ROWS / 8, 1, place, 4, noise(row, column, 4));
        for (size_t group = 0; group < GROUPS; group++) {
            put(layer.zero_points + group * ROWS / 8, 1, place, 4, zero_point_at(row, group, 4));
            layer.scales[group * ROWS + row] = scale_at(row, group);
        }
    }
    const test_tensor parts[] = {PART("qweight", "I32", COLUMNS, ROWS / 8, layer.codes),
                                 PART("qzeros", "I32", GROUPS, ROWS / 8, layer.zero_points),
                                 PART("scales", "F32", GROUPS, ROWS, layer.scales)};
    write_sharded_model("sharded", AWQ(""), parts, 3, 3);
    write_model("model", AWQ(", \"version\": \"GEMM\""), parts, 3);
    assert_integers(&layer);
    assert_runs("compare --exact sharded out" ON_QUICK_DEVICE);
    write_model("model", AWQ(", \"version\": \"gemv\""), parts, 3);
    assert_refused("awq (gemv)");
    write_model("model", GPTQ(4, ""), parts, 3);
    assert_refused("I32 [96, 36] with F32 scales [3, 288]");
}

static void decodes_five_bits_in_reordered_groups(void **state)
{
    (void)state;
    const integer_layer layer = start_layer(5, true);
    for (size_t row = 0; row < ROWS; row++) {
        for (size_t column = 0; column < COLUMNS; column++)
            put(layer.codes + row * 15, 1, column, 5, noise(row, column, 5));
        for (size_t group = 0; group < GROUPS; group++) {
            put(layer.zero_points + group, GROUPS, row, 5, zero_point_at(row, group, 5));
            layer.scales[row * GROUPS + group] = scale_at(row, group);
        }
    }
    WRITE_MODEL(
        "model",
        CONFIG(
            "\"quant_method\": \"compressed-tensors\", \"config_groups\": {\"a\": {\"weights\": {\"num_bits\": 5}}}"),
        PART("weight_packed", "I32", ROWS, 15, layer.codes),
        PART("weight_zero_point", "I32", ROWS * 5 / 32, GROUPS, layer.zero_points),
        PART("weight_scale", "F32", ROWS, GROUPS, layer.scales),
        {LAYER ".weight_g_idx", "I32", 1, {COLUMNS}, .data = layer.groups},
        {LAYER ".weight_shape", "I64", 1, {2}, .data = (const int64_t[]){ROWS, COLUMNS}});
    assert_integers(&layer);
}

static void decodes_fp8_with_exponent_scales(void **state)
{
    (void)state;
    static const struct {
        const char *config, *dtype;
        size_t rows, columns;
    } cases[] = {
        {FP8(", \"weight_block_size\": [1, 32]"), "U8", 1, 32},
        {FP8(", \"weight_block_size\": [40, 64]"), "U8", 40, 64},
        {FP8(""), "F8_E8M0", 128, 128},
    };
    uint8_t *codes = memset(zeros((size_t)ROWS * COLUMNS), 0xBC, (size_t)ROWS * COLUMNS); /* -1.5 */
    uint8_t exponents[ROWS * GROUPS];
    for (size_t i = 0; i < sizeof exponents; i++)
        exponents[i] = (uint8_t)(100 + i % 37);
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        const size_t down = (ROWS - 1) / cases[i].rows + 1, across = (COLUMNS - 1) / cases[i].columns + 1;
        WRITE_MODEL("model", cases[i].config, PART("weight", "F8_E4M3", ROWS, COLUMNS, codes),
                    PART("weight_scale_inv", cases[i].dtype, down, across, exponents));
        const float *values = decoded(LAYER ".weight");
        for (size_t at = 0; at < (size_t)ROWS * COLUMNS; at++) {
            const size_t block = at / COLUMNS / cases[i].rows * across + at % COLUMNS / cases[i].columns;
            assert_true(values[at] == ldexpf(-1.5F, exponents[block] - 127));
        }
    }
    WRITE_MODEL("model", FP8(""), PART("weight", "F8_E4M3", ROWS, COLUMNS, codes),
                PART("weight_scale_inv", "U8", 9, 3, exponents));
    assert_refused("F8_E4M3 [288, 96] with U8 scales [9, 3]");
    WRITE_MODEL("model", FP8(""), MATRIX(LAYER, 128, 128), PART("weight_scale_inv", "F32", 1, 1, NULL));
    assert_refused("the model has no such codes");
}

static void drops_activation_scales_with_a_warning(void **state)
{
    (void)state;
    WRITE_MODEL("model", FP8(", \"activation_scheme\": \"static\""), PART("weight", "F8_E4M3", 64, 64, NULL),
                SCALAR("weight_scale_inv", 0.5F), SCALAR("activation_scale", 2));
    assert_contains(assert_runs("quantize model -o out --scheme int8" ON_QUICK_DEVICE).err, "activation_scale");
    assert_false(has_tensor("out/model.safetensors", LAYER ".activation_scale"));
}

static void decodes_modelopt_nvfp4(void **state)
{
    (void)state;
    uint8_t codes[40][16], scales[40][2];
    for (size_t row = 0; row < 40; row++) {
        for (size_t i = 0; i < 16; i++)
            codes[row][i] = (uint8_t)noise(row, i, 8);
        scales[row][0] = (uint8_t)(0x38 + row % 8); /* 1 + row % 8 / 8 */
        scales[row][1] = 0x7E;                      /* 448 */
    }
    const test_tensor parts[] = {PART("weight", "U8", 40, 16, codes), PART("weight_scale", "F8_E4M3", 40, 2, scales),
                                 SCALAR("weight_scale_2", 0.003F), SCALAR("pre_quant_scale", 1)};
    write_model("model", LLAMA_CONFIG, parts, 3);
    const float *values = decoded(LAYER ".weight");
    for (size_t at = 0; at < sizeof codes * 2; at++) {
        const size_t row = at / 32, column = at % 32;
        const float step = (column < 16 ? 1 + (float)(row % 8) / 8 : 448) * 0.003F;
        const float expected = e2m1[codes[row][column / 2] >> column % 2 * 4 & 15] * step;
        assert_true(values[at] == expected);
    }
    write_model("model", LLAMA_CONFIG, parts, 4);
    assert_refused("ModelOpt's smoothed");
    write_model("model", CONFIG("\"quant_method\": \"modelopt\", \"quant_algo\": \"W4A16_AWQ\""), parts, 3);
    assert_refused("modelopt (W4A16_AWQ)");
}

static void decodes_the_experts_of_gpt_oss(void **state)
{
    (void)state;
    static const char config[] =
        "{\"model_type\": \"gpt_oss\", \"quantization_config\": {\"quant_method\": \"mxfp4\"}}";
    uint8_t blocks[3][10][GROUPS][16], scales[3][10][GROUPS];
    for (size_t i = 0; i < sizeof blocks; i++)
        ((uint8_t *)blocks)[i] = (uint8_t)noise(i, 0, 8);
    for (size_t i = 0; i < sizeof scales; i++)
        ((uint8_t *)scales)[i] = (uint8_t)(120 + i % 11);
    test_tensor parts[] = {MATRIX(LAYER, 4, 32),
                           {EXPERTS ".gate_up_proj_blocks", "U8", 4, {3, 10, GROUPS, 16}, .data = blocks},
                           {EXPERTS ".gate_up_proj_scales", "U8", 3, {3, 10, GROUPS}, .data = scales}};
    write_model("model", config, parts, 3);
    const float(*values)[COLUMNS][10] = (const void *)decoded(EXPERTS ".gate_up_proj");
    for (size_t at = 0; at < sizeof blocks * 2; at++) {
        const size_t expert = at / COLUMNS / 10, output = at / COLUMNS % 10, input = at % COLUMNS;
        const float code = e2m1[blocks[expert][output][input / 32][input % 32 / 2] >> input % 2 * 4 & 15];
        assert_true(values[expert][input][output] == ldexpf(code, scales[expert][output][input / 32] - 127));
    }
    write_model("model", config, parts, 2);
    assert_refused("has no scales");
    parts[2].shape[2] = 2;
    write_model("model", config, parts, 3);
    assert_refused("U8 [3, 10, 3, 16] with U8 scales [3, 10, 2]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(decodes_gptq),
        scratch_test(reads_the_config_of_an_older_gptq_model),
        scratch_test(refuses_gptq_that_contradicts_itself),
        scratch_test(decodes_awq),
        scratch_test(decodes_five_bits_in_reordered_groups),
        scratch_test(decodes_fp8_with_exponent_scales),
        scratch_test(drops_activation_scales_with_a_warning),
        scratch_test(decodes_modelopt_nvfp4),
        scratch_test(decodes_the_experts_of_gpt_oss),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
