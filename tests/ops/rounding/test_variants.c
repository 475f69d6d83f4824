/* Every variant of the rounding operations against its reference. */
#include "ops/operations.h"
#include "support/check.h"
#include "support/variants.h"

static void check_operations(const char *simulate)
{
    for (const clqi_operation *const *operation = clqi_rounding_operations; *operation; operation++)
        check_every_variant(*operation, simulate);
}

static void variants_match_the_reference(void **state)
{
    (void)state;
    check_operations(NULL);
}

static void variants_match_it_on_a_lesser_device(void **state)
{
    (void)state;
    check_operations("discrete,inexact-float");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(variants_match_the_reference),
        cmocka_unit_test(variants_match_it_on_a_lesser_device),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
