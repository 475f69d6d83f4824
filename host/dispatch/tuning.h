/* The tuned values of a device's variants. Their store, "clquant-tuning", has {TUNABLE: VALUE} for each. */
#ifndef CLQI_DISPATCH_TUNING_H
#define CLQI_DISPATCH_TUNING_H

#include <jansson.h>

#include "dispatch/context.h"

/* Returns false if the environment names no place for the store. */
bool clqi_tuning_path(const clq_device_info *device, clqi_text *path);

/* Replaces the context's values by the stored ones. A store that cannot be used costs a warning. */
void clqi_tuning_load(clq_context *context, const clqi_notifier *notifier);

/* Gets the tuned values, or the initial ones if there are none. Returns whether they differ from the initial ones. */
bool clqi_tuning_get(const clq_context *context, const clqi_variant *variant, uint32_t *tunables);

/* If `tunables` is NULL, this forgets the variant's values. */
clq_status clqi_tuning_set(clq_context *context, const clqi_variant *variant, const uint32_t *tunables,
                           clq_error *error);

/* Returns what the store should now hold, or NULL if memory runs out. Release it with json_decref(). */
json_t *clqi_tuning_document(const clq_context *context);

#endif
