#include "base/options.h"

#include <string.h>

#include "base/size.h"

enum {
    LARGEST_PLAUSIBLE_SIZE = 4096,
};

clq_status clqi_options_read(const void *given, void *options, size_t options_size, clq_error *error)
{
    memset(options, 0, options_size);
    if (given) {
        const size_t size = *(const size_t *)given;
        if (size < sizeof size || size > LARGEST_PLAUSIBLE_SIZE)
            return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the options' size is %zu; set it to sizeof the struct",
                             size);
        for (size_t i = options_size; i < size; i++)
            if (((const unsigned char *)given)[i])
                return CLQI_FAIL(error, CLQ_UNSUPPORTED, "an option is set that clquant %s does not have",
                                 clq_version());
        memcpy(options, given, clqi_min(size, options_size));
    }
    *(size_t *)options = options_size;
    return CLQ_OK;
}
