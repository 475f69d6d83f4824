#include "base/size.h"
#include "ops/copy.h"
#include "support/check.h"
#include "support/variants.h"

static void every_variant_matches(void **state)
{
    (void)state;
    check_every_variant(&clqi_copy_operation, NULL);
    check_every_variant(&clqi_copy_operation, "discrete");
}

static void unaligned_memory_reaches_a_buffer(void **state)
{
    (void)state;
    static const char text[] = "-the quick brown fox jumps over the lazy dog";
    char copied[sizeof text - 1];
    clq_context *contexts[] = {open_reference(), open_device(NULL, NULL), open_device("copy.vector_per_item", NULL)};
    for (size_t i = 0; i < CLQI_COUNT(contexts); i++) {
        const clq_tensor source = {.dtype = CLQ_U8, .rank = 1, .shape = {sizeof copied}, .data = (char *)text + 1};
        clq_tensor target = {.dtype = CLQ_U8, .rank = 1, .shape = {sizeof copied}};
        assert_ok(clq_buffer_create(contexts[i], sizeof copied, &target.buffer, &test_error));
        assert_ok(clq_copy(contexts[i], &source, &target, &test_error));
        assert_ok(clq_buffer_read(target.buffer, 0, copied, sizeof copied, &test_error));
        assert_string_equal(copied, text + 1);
        assert_fails(clq_buffer_read(target.buffer, 1, copied, sizeof copied, &test_error), CLQ_INVALID_ARGUMENT,
                     "overrun");
        clq_buffer_destroy(target.buffer);
        clq_context_destroy(contexts[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_variant_matches),
        cmocka_unit_test(unaligned_memory_reaches_a_buffer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
