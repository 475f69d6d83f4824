/* What is remembered about a device's variants. Each kind has a JSON file for each device and driver version:
 * {"format": FORMAT, "version": 1, "device": KEY, "variants": {VARIANT: ...}} */
#ifndef CLQI_DISPATCH_STORE_H
#define CLQI_DISPATCH_STORE_H

#include <jansson.h>

#include "base/notify.h"
#include "base/text.h"

typedef struct clqi_store {
    const char *format;
    const char *suffix;  /* of the file's name */
    const char *command; /* that writes it */
    bool depends_on_units;
} clqi_store;

/* Returns false if the environment names no place for it. */
bool clqi_store_path(const clqi_store *store, const clq_device_info *device, clqi_text *path);

/* Returns the variants, or NULL if there are none. A file that cannot be used costs a warning. */
json_t *clqi_store_load(const clqi_store *store, const clq_device_info *device, const clqi_notifier *notifier);

/* Returns what the file should hold, or NULL if memory runs out. `variants` may be NULL. */
json_t *clqi_store_document(const clqi_store *store, const clq_device_info *device, json_t *variants);

#endif
