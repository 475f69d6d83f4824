/* Which stored tensors make up a quantized weight. */
#include <stdio.h>
#include <string.h>

#include "containers/compressed_tensors/encodings/internal.h"
#include "model/names.h"

#define ANY_OF(...) ((const char *const[]){__VA_ARGS__, NULL})

static clqi_stored_part find_first(const clqi_stored_names *names, const char *name, const char *const *parts)
{
    clqi_stored_part found = {0};
    for (; *parts && !found.stored; parts++)
        found = clqi_find_sibling(names, name, *parts);
    return found;
}

static bool is_narrow(const clqi_stored_tensor *tensor)
{
    return clqi_stored_dtype_bits(tensor->dtype) <= 8;
}

static bool is_narrow_float(const clqi_stored_tensor *tensor)
{
    return is_narrow(tensor) && tensor->dtype != CLQI_STORED_BOOL && tensor->dtype != CLQI_STORED_U8 &&
           tensor->dtype != CLQI_STORED_I8;
}

static bool has_codes(const clqi_stored_names *names, const char *name)
{
    const clqi_stored_tensor *weight = clqi_find_sibling(names, name, "weight").stored;
    return weight ? is_narrow(weight) : find_first(names, name, ANY_OF("weight_packed", "qweight")).stored != NULL;
}

static clqi_stored_part find_scales(const clqi_stored_names *names, const clqi_stated_encoding *stated,
                                    const char *name)
{
    const char *last = clqi_last_part(name);
    if (strcmp(last, "qweight") == 0)
        return clqi_find_sibling(names, name, "scales");
    if (clqi_name_ends_with(last, "_blocks"))
        return clqi_find_sibling(names, name, last[0] == 'd' ? "down_proj_scales" : "gate_up_proj_scales");
    /* DeepSeek's own files say only "scale", which in another model could be anything. */
    const char *short_name = stated->method == CLQI_METHOD_FP8 ? "scale" : NULL;
    return find_first(names, name, ANY_OF("weight_scale_inv", "weight_scale", "qscale_weight", short_name));
}

/* The name of a quantization with no decoder here that this tensor gives away, or NULL. */
static const char *foreign_maker(const clqi_stored_tensor *tensor, const char *last)
{
    if (clqi_name_is_among(last, ANY_OF("absmax", "SCB")))
        return "bitsandbytes";
    if (clqi_name_is_among(last, ANY_OF("pre_quant_scale", "svdquant_lora_a")))
        return "ModelOpt's smoothed or SVD formats";
    if (clqi_name_is_among(last, ANY_OF("down_proj_scale_inv", "down_proj_weight_scale")) ||
        (is_narrow_float(tensor) && tensor->rank == 3 && strstr(tensor->name, "experts")))
        return "FP8 or NVFP4 experts in one tensor";
    if (strcmp(last, "blocks") == 0 && tensor->dtype == CLQI_STORED_U8 && tensor->rank == 4)
        return "MXFP4 under OpenAI's original names";
    return NULL;
}

static bool is_weight_accessory(const clqi_stored_names *names, const clqi_stated_encoding *stated, const char *name)
{
    const char *last = clqi_last_part(name);
    if (clqi_name_is_among(last, ANY_OF("scales", "qzeros", "g_idx")))
        return clqi_find_sibling(names, name, "qweight").stored != NULL;
    if (clqi_name_is_among(last, ANY_OF("down_proj_scales", "gate_up_proj_scales")))
        return clqi_find_sibling(names, name, last[0] == 'd' ? "down_proj_blocks" : "gate_up_proj_blocks").stored !=
               NULL;
    if (strcmp(last, "scale") == 0)
        return stated->method == CLQI_METHOD_FP8 && has_codes(names, name);
    return clqi_name_is_among(last, ANY_OF("weight_scale", "weight_scale_inv", "weight_scale_2", "weight_global_scale",
                                           "weight_zero_point", "weight_shape", "weight_g_idx", "qscale_weight")) &&
           has_codes(names, name);
}

/* Scales of activations and caches, and those that a tool left beside a weight which it did not compress. */
static bool is_auxiliary_scale(const clqi_stored_names *names, const clqi_stated_encoding *stated, const char *name)
{
    const char *last = clqi_last_part(name);
    const bool is_of_cache =
        clqi_name_is_among(last, ANY_OF("k_scale", "v_scale", "kv_scale", "k_zero_point", "v_zero_point")) ||
        clqi_name_ends_with(name, ".k_proj.k_bias") || clqi_name_ends_with(name, ".v_proj.v_bias");
    if (is_of_cache)
        return stated->method || has_codes(names, name);
    /* A model's own parameters can have such names too, so the rest must be beside what they would scale. */
    if (clqi_name_is_among(last, ANY_OF("q_scale", "q_zero_point", "prob_output_scale")))
        return stated->method && find_first(names, name, ANY_OF("k_scale", "k_proj.output_scale")).stored;
    return clqi_name_is_among(last, ANY_OF("input_scale", "input_zero_point", "input_global_scale", "activation_scale",
                                           "qscale_act", "output_scale", "output_zero_point", "weight_scale",
                                           "weight_zero_point", "weight_global_scale", "weight_g_idx")) &&
           (has_codes(names, name) || (stated->method && clqi_find_sibling(names, name, "weight").stored));
}

clq_status clqi_stored_kind_of(const clqi_stored_names *names, const clqi_stated_encoding *stated,
                               const clqi_stored_tensor *tensor, clqi_stored_kind *kind, clq_error *error)
{
    const char *last = clqi_last_part(tensor->name), *maker = foreign_maker(tensor, last);
    const bool is_weight = strcmp(last, "weight") == 0;
    *kind = CLQI_KIND_PLAIN;
    if (maker)
        return CLQI_FAIL(error, CLQ_UNSUPPORTED,
                         "it is already quantized (%s), which clquant cannot decode" CLQI_NO_DECODER, maker);
    if ((is_weight && is_narrow(tensor)) ||
        clqi_name_is_among(last, ANY_OF("weight_packed", "qweight", "down_proj_blocks", "gate_up_proj_blocks"))) {
        if (find_scales(names, stated, tensor->name).stored)
            *kind = CLQI_KIND_CODES;
        else if (!is_weight || is_narrow_float(tensor) || tensor->rank == 2)
            return CLQI_FAIL(error, CLQ_UNSUPPORTED, "it is already quantized (%s), but has no %s" CLQI_NO_DECODER,
                             clqi_stored_dtype_name(tensor->dtype),
                             last[0] == 'w' ? "weight_scale or weight_scale_inv" : "scales");
    } else if (is_weight_accessory(names, stated, tensor->name)) {
        *kind = CLQI_KIND_ACCESSORY;
    } else if (is_auxiliary_scale(names, stated, tensor->name)) {
        *kind = CLQI_KIND_ACTIVATION_SCALE;
    } else if (stated->method && clqi_name_is_among(last, ANY_OF("weight_scale_inv", "weight_scale_2", "qzeros",
                                                                 "down_proj_scales", "gate_up_proj_scales"))) {
        /* A float weight beside it may or may not have been multiplied already. */
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "it belongs to a quantized weight, but the model has no such codes");
    }
    return CLQ_OK;
}

static clq_status refuse_layout(const clqi_encoding *encoding, clq_error *error)
{
    const clqi_stored_tensor *others[] = {encoding->zero_points.stored, encoding->global_scale.stored,
                                          encoding->group_index.stored};
    clqi_text text = {0};
    clqi_text_append_tensor(&text, encoding->codes.stored);
    clqi_text_append(&text, " with %s scales ", clqi_stored_dtype_name(encoding->scales.stored->dtype));
    clqi_text_append_list(&text, encoding->scales.stored->shape, encoding->scales.stored->rank);
    for (size_t i = 0; i < sizeof others / sizeof others[0]; i++) {
        if (others[i]) {
            clqi_text_append(&text, ", %s ", clqi_last_part(others[i]->name));
            clqi_text_append_tensor(&text, others[i]);
        }
    }
    return CLQI_FAIL(error, CLQ_UNSUPPORTED, "it is already quantized (%s) in a way that clquant cannot decode",
                     text.chars);
}

clq_status clqi_encoding_describe(const clqi_stored_names *names, const clqi_stated_encoding *stated,
                                  clqi_stored_part codes, clqi_encoding *encoding, clq_error *error)
{
    const char *name = codes.stored->name, *last = clqi_last_part(name);
    const bool is_qweight = strcmp(last, "qweight") == 0;
    *encoding = (clqi_encoding){
        .codes = codes,
        .scales = find_scales(names, stated, name),
        .zero_points = clqi_find_sibling(names, name, is_qweight ? "qzeros" : "weight_zero_point"),
        .global_scale = find_first(names, name, ANY_OF("weight_global_scale", "weight_scale_2")),
        .group_index = clqi_find_sibling(names, name, is_qweight ? "g_idx" : "weight_g_idx"),
        .format = {.size = sizeof encoding->format},
        .shape = {codes.stored->shape[0], codes.stored->shape[1]},
    };
    if (clqi_name_ends_with(last, "_blocks"))
        clqi_describe_stack(encoding);
    else if (codes.stored->rank != 2 || codes.stored->count == 0 || encoding->scales.stored->count == 0)
        return refuse_layout(encoding, error);
    else if (is_qweight)
        CLQI_TRY(clqi_describe_gptq_or_awq(stated, encoding, error));
    else if (codes.stored->dtype == CLQI_STORED_I32)
        CLQI_TRY(clqi_describe_packed(stated, clqi_find_sibling(names, name, "weight_shape"), encoding, error));
    else
        clqi_describe_floats(stated, encoding);
    return encoding->layout ? CLQ_OK : refuse_layout(encoding, error);
}

void clqi_encoding_name(const clqi_encoding *encoding, char *name, size_t size)
{
    const char *stored = encoding->codes.stored->name;
    if (encoding->experts)
        (void)snprintf(name, size, "%.*s", (int)(strlen(stored) - strlen("_blocks")), stored);
    else
        (void)snprintf(name, size, "%.*sweight", (int)(clqi_last_part(stored) - stored), stored);
}
