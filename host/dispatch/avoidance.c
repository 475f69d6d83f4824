#include "dispatch/avoidance.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "dispatch/build.h"

const clqi_store clqi_avoidance_store = {"clquant-avoided", ".avoided.json", "selftest", .depends_on_units = false};

const char *clqi_why_avoided(const clq_context *context, const clqi_variant *variant)
{
    const json_t *entry = json_object_get(context->owner->avoided, variant->name);
    return entry && !clqi_variant_is_forced(context, variant) ? json_string_value(json_object_get(entry, "cause"))
                                                              : NULL;
}

/* A simulated device runs other code, so the hash covers that too. It is empty if memory runs out. */
static clqi_text kernel_hash(const clq_device_info *device, const clqi_variant *variant)
{
    const char *text = variant->text ? variant->text : clqi_kernel_source_text(variant->source);
    clqi_text hash = {0};
    char *flat = NULL;
    if (text && clqi_kernel_source_flatten(variant->name, text, &flat, NULL) == CLQ_OK) {
        const uint64_t seed = 2U * device->exact_float + device->shares_host_memory;
        clqi_text_append(&hash, "%016" PRIx64,
                         clqi_hash_text(clqi_hash_text(seed, flat), variant->options ? variant->options : ""));
    }
    free(flat);
    return hash;
}

static bool is_of_this_kernel(const json_t *entry, const clq_device_info *device, const clqi_variant *variant)
{
    const char *stored = json_string_value(json_object_get(entry, "kernel"));
    if (!stored)
        return false;
    const clqi_text hash = kernel_hash(device, variant);
    return hash.length == 0 || strcmp(stored, hash.chars) == 0;
}

void clqi_avoidance_expire(json_t *avoided, const clq_device_info *device, const clqi_variant *variant)
{
    if (!is_of_this_kernel(json_object_get(avoided, variant->name), device, variant))
        json_object_del(avoided, variant->name);
}

bool clqi_avoidance_add(json_t *avoided, const clq_device_info *device, const clqi_variant *variant, int depth,
                        const char *cause)
{
    json_t *entry =
        json_pack("{ss si ss}", "cause", cause, "depth", depth, "kernel", kernel_hash(device, variant).chars);
    return json_object_set_new(avoided, variant->name, entry) == 0;
}

bool clqi_avoidance_pardon(json_t *avoided, const clq_device_info *device, const clqi_variant *variant, int depth)
{
    const json_t *entry = json_object_get(avoided, variant->name);
    return is_of_this_kernel(entry, device, variant) && json_integer_value(json_object_get(entry, "depth")) <= depth &&
           json_object_del(avoided, variant->name) == 0;
}
