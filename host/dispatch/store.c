#include "dispatch/store.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/cache_folder.h"
#include "base/hash.h"

enum {
    FORMAT_VERSION = 1,
};

static clqi_text key_of(const clqi_store *store, const clq_device_info *device)
{
    clqi_text key = {0};
    clqi_text_append(&key, "%s; %s; driver %s", device->name, device->platform, device->driver);
    if (store->depends_on_units)
        clqi_text_append(&key, "; %" PRIu32 " units", device->compute_units);
    return key;
}

bool clqi_store_path(const clqi_store *store, const clq_device_info *device, clqi_text *path)
{
    *path = clqi_cache_folder("CLQ_TUNING_DIR", "tuning");
    if (!path->length)
        return false;
    clqi_text_append(path, "/%016" PRIx64 "%s", clqi_hash_text(0, key_of(store, device).chars), store->suffix);
    return path->length + 1 < sizeof path->chars;
}

/* Says why the document cannot be used, or returns NULL if it can. */
static const char *flaw_of(const clqi_store *store, json_t *document, const clq_device_info *device)
{
    const char *format = json_string_value(json_object_get(document, "format"));
    const char *key = json_string_value(json_object_get(document, "device"));
    if (!format || strcmp(format, store->format) != 0)
        return "it is damaged";
    if (json_integer_value(json_object_get(document, "version")) != FORMAT_VERSION)
        return "another version of clquant wrote it";
    if (!json_is_object(json_object_get(document, "variants")))
        return "it is damaged";
    return key && strcmp(key, key_of(store, device).chars) == 0 ? NULL : "it is for another device";
}

json_t *clqi_store_load(const clqi_store *store, const clq_device_info *device, const clqi_notifier *notifier)
{
    clqi_text path = {0};
    if (!clqi_store_path(store, device, &path))
        return NULL;
    FILE *file = fopen(path.chars, "re");
    if (!file) {
        if (errno != ENOENT && errno != ENOTDIR)
            clqi_warn(notifier, "%s is ignored: %s", path.chars, strerror(errno));
        return NULL;
    }
    json_t *document = json_loadf(file, 0, NULL);
    fclose(file);
    const char *flaw = flaw_of(store, document, device);
    if (flaw)
        clqi_warn(notifier, "%s is ignored: %s; 'clquant %s' replaces it", path.chars, flaw, store->command);
    json_t *variants = flaw ? NULL : json_incref(json_object_get(document, "variants"));
    json_decref(document);
    return variants;
}

json_t *clqi_store_document(const clqi_store *store, const clq_device_info *device, json_t *variants)
{
    return json_pack("{ss si ss so}", "format", store->format, "version", FORMAT_VERSION, "device",
                     key_of(store, device).chars, "variants", variants ? json_incref(variants) : json_object());
}
