/* Every variant of the operations for GGUF's types against the reference. */
#include "dispatch/build.h"
#include "dispatch/harness.h"
#include "ops/gguf/cases.h"
#include "ops/operations.h"
#include "support/check.h"

static void variants_for_gpus_match_on_a_lesser_device(void **state)
{
    (void)state;
    clq_context *context = open_device(NULL, "discrete,inexact-float");
    for (const clqi_operation *const *operation = clqi_gguf_operations; *operation; operation++) {
        for (size_t i = 0; i < (*operation)->variant_count; i++) {
            /* The variants share their search, so they take turns at its programs. ./dev kernels builds them all. */
            const clqi_variant *variant = &(*operation)->variants[i];
            clqi_case like = {0};
            for (uint32_t program = i % 2; (*operation)->program_case(program, &like); program += 2) {
                clqi_build *build = NULL;
                if (!clqi_variant_runs(context, variant))
                    continue;
                assert_ok(clqi_build_get(context, *operation, variant, like.parameters, NULL, &build, &test_error));
                if (build->failure.status != CLQ_OK)
                    fail_msg("%s", build->failure.message);
            }
        }
    }
    clq_context_destroy(context);
}

/* The cases of a first use are too small to hold the rarer kinds of block, or to need a second work-item. */
static void check_many_hard_blocks(clq_context *context, const clqi_operation *operation, const clqi_case *program)
{
    size_t turn = 0;
    clqi_build *build = NULL;
    const clqi_variant *variant = clqi_variant_next(context, operation, program->parameters, &turn);
    assert_ok(clqi_build_get(context, operation, variant, program->parameters, NULL, &build, &test_error));
    if (build->failure.status != CLQ_OK)
        fail_msg("%s", build->failure.message);
    clqi_case larger;
    for (uint32_t i = 0; operation->hard_case(program->parameters, i, &larger); i++) {
        clqi_gguf_problem *problem = (clqi_gguf_problem *)larger.parameters;
        problem->rows = 67;
        problem->columns = 768;
        assert_ok(clqi_check_case(context, operation, build, &larger, &test_error));
    }
}

static void the_chosen_variants_match_on_many_hard_blocks(void **state)
{
    clqi_case program;
    for (const clqi_operation *const *operation = clqi_gguf_operations; *operation; operation++)
        for (uint32_t i = 0; (*operation)->program_case(i, &program); i++)
            check_many_hard_blocks(*state, *operation, &program);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_chosen_variants_match_on_many_hard_blocks),
        cmocka_unit_test(variants_for_gpus_match_on_a_lesser_device),
    };
    return cmocka_run_group_tests(tests, open_shared_device, close_shared_device);
}
