#include "model/names.h"

#include <string.h>

#include "base/size.h"
#include "base/text.h"

bool clqi_name_is_among(const char *name, const char *const *names)
{
    while (*names && strcmp(name, *names) != 0)
        names++;
    return *names != NULL;
}

bool clqi_name_ends_with(const char *name, const char *suffix)
{
    const size_t length = strlen(name), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(name + length - suffix_length, suffix) == 0;
}

size_t clqi_module_length(const char *name)
{
    return clqi_name_ends_with(name, ".weight") ? strlen(name) - strlen(".weight") : 0;
}

static bool is_number_part(const char *part, const char *end)
{
    const size_t digits = strspn(part, "0123456789");
    return digits > 0 && part + digits < end && part[digits] == '.';
}

const char *clqi_layer_number(const char *name, size_t length)
{
    for (const char *part = name; part < name + length; part += strcspn(part, ".") + 1) {
        if (is_number_part(part, name + length))
            return part;
    }
    return NULL;
}

size_t clqi_experts_length(const char *module, size_t length)
{
    const char *found = strstr(module, ".experts.");
    if (!found)
        return 0;
    const char *number = found + strlen(".experts.");
    if (strncmp(number, "expert_", strlen("expert_")) == 0)
        number += strlen("expert_");
    return is_number_part(number, module + length) ? (size_t)(found - module) + strlen(".experts") : 0;
}

const char *clqi_without_wrappers(const char *name)
{
    for (;;) {
        const size_t length = strcspn(name, ".") + 1;
        if (strncmp(name, "model.", length) != 0 && strncmp(name, "language_model.", length) != 0)
            return name;
        name += length;
    }
}

const clqi_stored_tensor *clqi_find_in_any_wrapping(const clqi_tensor_table *table, const char *name)
{
    static const char *const wrappers[] = {
        "", "model.", "transformer.", "language_model.", "language_model.model.", "model.language_model.",
    };
    const clqi_stored_tensor *found = clqi_tensor_table_find(table, name);
    name = clqi_without_wrappers(name);
    name += strncmp(name, "transformer.", strlen("transformer.")) == 0 ? strlen("transformer.") : 0;
    for (size_t i = 0; i < CLQI_COUNT(wrappers) && !found; i++) {
        clqi_text wrapped = {0};
        clqi_text_append(&wrapped, "%s%s", wrappers[i], name);
        found = clqi_tensor_table_find(table, wrapped.chars);
    }
    return found;
}
