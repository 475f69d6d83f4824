#include "dispatch/tuning.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "base/size.h"

static const char format_name[] = "clquant-tuning";

enum {
    FORMAT_VERSION = 1,
};

static clqi_text key_of(const clq_device_info *device)
{
    clqi_text key = {0};
    clqi_text_append(&key, "%s; %s; driver %s; %" PRIu32 " units", device->name, device->platform, device->driver,
                     device->compute_units);
    return key;
}

static bool append_folder(clqi_text *path)
{
    const char *own = secure_getenv("CLQ_TUNING_DIR");
    const char *cache = secure_getenv("XDG_CACHE_HOME");
    const char *home = secure_getenv("HOME");
    if (own)
        clqi_text_append(path, "%s", own);
    else if (cache && *cache)
        clqi_text_append(path, "%s/clquant/tuning", cache);
    else if (home && *home)
        clqi_text_append(path, "%s/.cache/clquant/tuning", home);
    return path->length > 0;
}

bool clqi_tuning_path(const clq_device_info *device, clqi_text *path)
{
    if (!append_folder(path))
        return false;
    const clqi_text key = key_of(device);
    uint64_t hash = 0;
    for (size_t i = 0; i < key.length; i++) {
        hash ^= (unsigned char)key.chars[i];
        hash = clqi_random(&hash);
    }
    clqi_text_append(path, "/%016" PRIx64 ".json", hash);
    return path->length + 1 < sizeof path->chars;
}

/* Says why the document cannot be used, or returns NULL if it can. */
static const char *flaw_of(json_t *document, const clq_device_info *device)
{
    const char *format = json_string_value(json_object_get(document, "format"));
    const char *key = json_string_value(json_object_get(document, "device"));
    if (!format || strcmp(format, format_name) != 0)
        return "it is damaged";
    if (json_integer_value(json_object_get(document, "version")) != FORMAT_VERSION)
        return "another version of clquant wrote it";
    if (!json_is_object(json_object_get(document, "variants")))
        return "it is damaged";
    return key && strcmp(key, key_of(device).chars) == 0 ? NULL : "it is for another device";
}

void clqi_tuning_load(clq_context *context, const clqi_notifier *notifier)
{
    clqi_text path = {0};
    if (!clqi_tuning_path(&context->info, &path))
        return;
    json_decref(context->tuning);
    context->tuning = NULL;
    FILE *file = fopen(path.chars, "re");
    if (!file) {
        if (errno != ENOENT && errno != ENOTDIR)
            clqi_warn(notifier, "%s is ignored: %s", path.chars, strerror(errno));
        return;
    }
    json_t *document = json_loadf(file, 0, NULL);
    fclose(file);
    const char *flaw = flaw_of(document, &context->info);
    if (flaw)
        clqi_warn(notifier, "%s is ignored: %s; 'clquant tune' replaces it", path.chars, flaw);
    else
        context->tuning = json_incref(json_object_get(document, "variants"));
    json_decref(document);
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
    return json_pack("{ss si ss so}", "format", format_name, "version", FORMAT_VERSION, "device",
                     key_of(&context->info).chars, "variants",
                     context->tuning ? json_incref(context->tuning) : json_object());
}
