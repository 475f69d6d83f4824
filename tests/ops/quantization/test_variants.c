#include "ops/operations.h"
#include "support/check.h"
#include "support/variants.h"

static void every_variant_matches(void **state)
{
    (void)state;
    for (const clqi_operation *const *operation = clqi_quantization_operations; *operation; operation++)
        check_every_variant(*operation, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_variant_matches)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
