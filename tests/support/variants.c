#include "support/variants.h"

#include "dispatch/build.h"
#include "support/check.h"

static uint32_t check_programs(clq_context *context, const clqi_operation *operation, const clqi_variant *variant)
{
    uint32_t checked = 0;
    for (uint32_t index = 0;; index++) {
        clqi_case like = {0};
        clqi_build *build = NULL;
        if (!operation->program_case(index, &like))
            return checked;
        if (!clqi_variant_applies(context, variant, like.parameters))
            continue;
        assert_ok(clqi_build_get(context, operation, variant, like.parameters, NULL, &build, &test_error));
        if (build->failure.status != CLQ_OK)
            fail_msg("%s", build->failure.message);
        checked++;
    }
}

void check_every_variant(const clqi_operation *operation, const char *simulate)
{
    clq_context *context = open_device(NULL, simulate);
    for (size_t i = 0; i < operation->variant_count; i++) {
        const clqi_variant *variant = &operation->variants[i];
        if (variant->runs_on && !variant->runs_on(clqi_device_traits(context->device)))
            print_message("%s cannot run on this device\n", variant->name);
        else if (check_programs(context, operation, variant) == 0)
            fail_msg("no program case is for %s", variant->name);
    }
    clq_context_destroy(context);
}
