/* The public table of GGUF's types. */
#include <strings.h>

#include "reference/gguf/types.h"

const clq_gguf_type *clq_gguf_type_at(size_t index)
{
    const clqi_gguf_type *type = clqi_gguf_type_at(index);
    return type ? &type->info : NULL;
}

const clq_gguf_type *clq_gguf_type_of_scheme(const char *scheme)
{
    for (size_t i = 0; scheme && clq_gguf_type_at(i); i++)
        if (strcasecmp(scheme, clq_gguf_type_at(i)->scheme) == 0)
            return clq_gguf_type_at(i);
    return NULL;
}

const clq_gguf_type *clq_gguf_type_of_id(uint32_t id)
{
    for (size_t i = 0; clq_gguf_type_at(i); i++)
        if (clq_gguf_type_at(i)->id == id)
            return clq_gguf_type_at(i);
    return NULL;
}
