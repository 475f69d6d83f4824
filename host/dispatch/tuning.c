#include "dispatch/tuning.h"

#include "base/size.h"
#include "dispatch/store.h"

static const clqi_store store = {"clquant-tuning", ".json", "tune", .depends_on_units = true};

bool clqi_tuning_path(const clq_device_info *device, clqi_text *path)
{
    return clqi_store_path(&store, device, path);
}

void clqi_tuning_load(clq_context *context, const clqi_notifier *notifier)
{
    json_decref(context->tuning);
    context->tuning = clqi_store_load(&store, &context->info, notifier);
}

/* Another release may have stored a value that this one does not offer. */
static uint32_t offered_or_initial(const clqi_tunable *tunable, json_int_t stored)
{
    for (size_t i = 0; i < CLQI_COUNT(tunable->values) && tunable->values[i]; i++)
        if (tunable->values[i] == stored)
            return tunable->values[i];
    return tunable->initial;
}

bool clqi_tuning_get(const clq_context *context, const clqi_variant *variant, uint32_t *tunables)
{
    const json_t *stored = json_object_get(context->owner->tuning, variant->name);
    bool differs = false;
    for (size_t i = 0; i < CLQI_MAX_TUNABLES; i++) {
        const clqi_tunable *tunable = &variant->tunables[i];
        tunables[i] = offered_or_initial(tunable, json_integer_value(json_object_get(stored, tunable->name)));
        differs |= tunables[i] != tunable->initial;
    }
    return differs;
}

clq_status clqi_tuning_set(clq_context *context, const clqi_variant *variant, const uint32_t *tunables,
                           clq_error *error)
{
    if (!tunables) {
        json_object_del(context->tuning, variant->name);
        return CLQ_OK;
    }
    if (!context->tuning)
        context->tuning = json_object();
    json_t *values = json_object();
    int failed = json_object_set_new(context->tuning, variant->name, values);
    for (size_t i = 0; !failed && i < CLQI_MAX_TUNABLES && variant->tunables[i].name; i++)
        failed = json_object_set_new(values, variant->tunables[i].name, json_integer(tunables[i]));
    return failed ? CLQI_OUT_OF_MEMORY(error) : CLQ_OK;
}

json_t *clqi_tuning_document(const clq_context *context)
{
    return clqi_store_document(&store, &context->info, context->tuning);
}
