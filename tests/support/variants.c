#include "support/variants.h"

#include <stdlib.h>

#include "dispatch/build.h"
#include "support/check.h"

static size_t check_programs(clq_context *context, const clqi_operation *operation, const clqi_variant *variant)
{
    clqi_programs programs;
    clqi_programs_choose(operation, variant, true, &programs);
    for (size_t i = 0; i < programs.count; i++) {
        clqi_case like = {0};
        clqi_build *build = NULL;
        operation->program_case(programs.indices[i], &like);
        assert_ok(clqi_build_get(context, operation, variant, like.parameters, NULL, &build, &test_error));
        if (build->failure.status != CLQ_OK)
            fail_msg("%s", build->failure.message);
    }
    return programs.count;
}

void choose_tested_programs(const clqi_operation *operation, const clqi_variant *variant, clqi_programs *programs)
{
    clqi_programs_choose(operation, variant, getenv("CLQ_TEST_EVERY_PROGRAM") != NULL, programs);
}

void check_every_variant(const clqi_operation *operation, const char *simulate)
{
    clq_context *context = open_device(NULL, simulate);
    for (size_t i = 0; i < operation->variant_count; i++) {
        const clqi_variant *variant = &operation->variants[i];
        if (!clqi_variant_runs(context, variant))
            print_message("%s cannot run on this device\n", variant->name);
        else if (check_programs(context, operation, variant) == 0)
            fail_msg("no program case is for %s", variant->name);
    }
    clq_context_destroy(context);
}
