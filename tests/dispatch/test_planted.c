/* Wrong kernels, planted as variants of copy, are caught. */
#include <string.h>

#include "base/size.h"
#include "dispatch/tuning.h"
#include "ops/context.h"
#include "ops/copy.h"
#include "support/command.h"

enum {
    LARGE = 1 << 20,
};

/* One source, so that the faults differ only in an option. */
static const char planted_text[] = "__kernel void copy(__global uchar *source, __global uchar *target, ulong bytes) {\n"
                                   "    for (ulong i = 0; i < bytes; i++)\n"
                                   "        if (!(FAULT == 2 && i == 62))\n"
                                   "            target[i] = source[i] ^ (FAULT == 1 && i == 40);\n"
                                   "    if (FAULT == 3) target[bytes] = 0;\n"
                                   "    if (FAULT == 4) source[0]++;\n"
                                   "    if (FAULT == 5 && bytes > 100000) target[bytes - 1] ^= 0x80;\n"
                                   "    if (FAULT == 6 && bytes > 100000) target[54321] ^= 0x80;\n"
                                   "#if FAULT == 7\n"
                                   "    no such thing;\n"
                                   "#endif\n"
                                   "}\n";

typedef struct stage {
    clqi_variant variants[2];
    clqi_operation operation;
    clqi_text warnings;
    clq_context *context;
} stage;

static void plan_one_item(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                          clqi_launch_plan *plan)
{
    (void)parameters;
    (void)device;
    (void)tunables;
    plan->launches[0] = (clqi_launch){"copy", {1}, {1}};
}

static void keep_warning(void *user, const char *message)
{
    clqi_text_append(user, "%s\n", message);
}

/* Copy, with a planted variant ahead of its last one. Fault 8 is none. */
static void set_up(stage *scene, uint32_t fault, clq_verify verify, const char *simulate)
{
    *scene = (stage){
        .variants = {{"copy.planted", .text = planted_text, .plan = plan_one_item,
                      .tunables = {{"FAULT", fault, {1, 8}}}},
                     clqi_copy_operation.variants[clqi_copy_operation.variant_count - 1]},
        .operation = clqi_copy_operation,
    };
    scene->operation.variants = scene->variants;
    scene->operation.variant_count = 2;
    assert_ok(clq_context_create(CLQ_CONTEXT_OPTIONS(.device = "cpu", .verify = verify, .on_warning = keep_warning,
                                                     .user = &scene->warnings, .simulate = simulate),
                                 &scene->context, &test_error));
}

/* With CLQ_OK, `is_right` says whether the copy is. */
static clq_status copy_on(clq_context *context, const stage *scene, bool *is_right)
{
    static unsigned char source[LARGE];
    static unsigned char target[LARGE];
    const uint64_t bytes = LARGE;
    memset(source, 0x11, LARGE);
    memset(target, 0, LARGE);
    const clq_status status = clqi_dispatch(context, &scene->operation, &bytes,
                                            (clqi_data[]){{.host = source}, {.host = target}}, &test_error);
    *is_right = memcmp(source, target, LARGE) == 0;
    return status;
}

static void assert_copies(clq_context *context, const stage *scene, const char *variant)
{
    bool is_right;
    assert_ok(copy_on(context, scene, &is_right));
    assert_true(is_right);
    assert_string_equal(clq_context_last_variant(context, "copy"), variant);
}

static void the_self_check_rejects_and_falls_back(void **state)
{
    (void)state;
    static const struct {
        uint32_t fault;
        const char *fragment;
    } cases[] = {
        {1, "case 63-bytes: target[40] is"},
        {2, "target[62] is 0xa5"},
        {3, "it wrote outside target"},
        {4, "it changed source"},
        {7, "does not compile"},
    };
    for (size_t i = 0; i < 2 * CLQI_COUNT(cases) - 1; i++) {
        stage scene;
        set_up(&scene, cases[i / 2].fault, CLQ_VERIFY_OFF, i % 2 ? "discrete" : "");
        assert_copies(scene.context, &scene, "copy.vector_per_item");
        assert_contains(scene.warnings.chars, "copy.planted failed its self-check");
        assert_contains(scene.warnings.chars, cases[i / 2].fragment);
        const size_t length = scene.warnings.length;
        assert_copies(scene.context, &scene, "copy.vector_per_item");
        assert_int_equal(scene.warnings.length, length);
        clq_context_destroy(scene.context);
    }
}

static void a_forced_or_last_variant_that_fails_is_an_error(void **state)
{
    (void)state;
    stage scene;
    bool is_right;
    set_up(&scene, 1, CLQ_VERIFY_OFF, NULL);
    scene.operation.variant_count = 1;
    assert_fails(copy_on(scene.context, &scene, &is_right), CLQ_MISMATCH, "no variant of copy works");
    scene.operation.variant_count = 2;
    clqi_text_append(&scene.context->forced_variants, "copy.planted");
    assert_fails(copy_on(scene.context, &scene, &is_right), CLQ_MISMATCH, "copy.planted failed its self-check");
    clq_context_destroy(scene.context);
}

static bool accepts_nothing(const void *parameters)
{
    (void)parameters;
    return false;
}

static void of_two_forced_variants_the_one_that_applies_is_used(void **state)
{
    (void)state;
    stage scene;
    bool is_right;
    set_up(&scene, 8, CLQ_VERIFY_OFF, NULL);
    scene.variants[0].accepts = accepts_nothing;
    clqi_text_append(&scene.context->forced_variants, "copy.planted");
    assert_fails(copy_on(scene.context, &scene, &is_right), CLQ_UNSUPPORTED, "copy.planted does not take this shape");
    clqi_text_append(&scene.context->forced_variants, ",copy.vector_per_item");
    assert_copies(scene.context, &scene, "copy.vector_per_item");
    clq_context_destroy(scene.context);
}

static void verification_catches_a_fault_on_large_inputs(void **state)
{
    (void)state;
    static const struct {
        uint32_t fault;
        clq_verify verify;
        const char *fragment; /* NULL: it goes unseen */
    } cases[] = {
        {5, CLQ_VERIFY_OFF, NULL},
        {5, CLQ_VERIFY_DEFAULT, "target[1048575] is 0x91 where the reference has 0x11"},
        {6, CLQ_VERIFY_ALL, "target[54321] is 0x91 where the reference has 0x11"},
    };
    for (size_t i = 0; i < 2 * CLQI_COUNT(cases); i++) {
        stage scene;
        bool is_right;
        set_up(&scene, cases[i / 2].fault, cases[i / 2].verify, i % 2 ? "discrete" : "");
        const clq_status status = copy_on(scene.context, &scene, &is_right);
        assert_fails(status, cases[i / 2].fragment ? CLQ_MISMATCH : CLQ_OK, cases[i / 2].fragment);
        if (status != CLQ_OK)
            assert_contains(test_error.message, "copy.planted gave a wrong result");
        assert_false(is_right);
        assert_int_equal(scene.warnings.length, 0);
        clq_context_destroy(scene.context);
    }
}

static void tuned_values_are_used_unless_they_fail(void **state)
{
    (void)state;
    stage scene;
    set_up(&scene, 1, CLQ_VERIFY_ALL, NULL);
    assert_ok(clqi_tuning_set(scene.context, &scene.variants[0], (uint32_t[]){8, 0, 0}, &test_error));
    assert_copies(scene.context, &scene, "copy.planted");
    assert_int_equal(scene.warnings.length, 0);
    clq_context_destroy(scene.context);

    set_up(&scene, 8, CLQ_VERIFY_ALL, NULL);
    assert_ok(clqi_tuning_set(scene.context, &scene.variants[0], (uint32_t[]){1, 0, 0}, &test_error));
    assert_copies(scene.context, &scene, "copy.planted");
    assert_contains(scene.warnings.chars, "trying it without its tuned values");
    clq_context_destroy(scene.context);
}

static void a_sibling_holds_its_warnings_for_its_parent(void **state)
{
    (void)state;
    stage scene;
    clq_context *sibling;
    set_up(&scene, 1, CLQ_VERIFY_ALL, NULL);
    assert_ok(clqi_context_open_sibling(scene.context, 0, &sibling, &test_error));
    assert_copies(sibling, &scene, "copy.vector_per_item");
    assert_int_equal(scene.warnings.length, 0);
    clq_context_destroy(sibling);
    assert_contains(scene.warnings.chars, "copy.planted failed its self-check");
    assert_string_equal(clq_context_last_variant(scene.context, "copy"), "copy.vector_per_item");
    assert_copies(scene.context, &scene, "copy.vector_per_item");
    clq_context_destroy(scene.context);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_self_check_rejects_and_falls_back),
        cmocka_unit_test(a_forced_or_last_variant_that_fails_is_an_error),
        cmocka_unit_test(of_two_forced_variants_the_one_that_applies_is_used),
        cmocka_unit_test(verification_catches_a_fault_on_large_inputs),
        cmocka_unit_test(tuned_values_are_used_unless_they_fail),
        cmocka_unit_test(a_sibling_holds_its_warnings_for_its_parent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
