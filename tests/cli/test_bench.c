/* clquant bench. */
#include <math.h>
#include <string.h>

#include "support/command.h"

#define QUICKLY ON_DEVICE "--seconds 0.001 "

static double number_in(const json_t *object, const char *key)
{
    assert_true(json_is_number(json_object_get(object, key)));
    return json_number_value(json_object_get(object, key));
}

static const char *text_in(const json_t *object, const char *key)
{
    assert_true(json_is_string(json_object_get(object, key)));
    return json_string_value(json_object_get(object, key));
}

static json_t *only_case(const json_t *report)
{
    assert_int_equal(json_array_size(json_object_get(report, "cases")), 1);
    return json_array_get(json_object_get(report, "cases"), 0);
}

static bool is_near(double a, double b)
{
    return fabs(a - b) <= 1e-9 * fabs(b);
}

static void variants_are_ranked_against_the_copy_rate(void **state)
{
    (void)state;
    const command_result first = assert_runs("bench copy --shape 100000 " QUICKLY "--json");
    json_t *report = parse_json(first.out);
    const json_t *problem = only_case(report);
    const json_t *ranked = json_object_get(problem, "ranked");
    const double limit = number_in(json_object_get(json_object_get(report, "limits"), "copy"), "bytes_per_second");
    assert_int_equal(number_in(problem, "bytes"), 200000);
    assert_true(json_is_true(json_object_get(problem, "caches_emptied")));
    assert_int_equal(json_array_size(ranked), 2);
    assert_true(number_in(json_array_get(ranked, 0), "seconds") <= number_in(json_array_get(ranked, 1), "seconds"));
    for (size_t i = 0; i < 2; i++) {
        const json_t *row = json_array_get(ranked, i);
        assert_true(is_near(number_in(row, "share"), 200000 / number_in(row, "seconds") / limit));
        assert_int_equal(json_is_true(json_object_get(row, "default")),
                         strcmp(text_in(row, "variant"), "copy.streaming_run") == 0);
    }
    json_decref(report);

    write_text("before.json", first.out);
    const command_result second =
        check_command(run_shell("CLQ_SIMULATE=discrete $CLQUANT bench copy --shape 100000 " QUICKLY
                                "--baseline before.json --plot p.svg"),
                      0, NULL, __FILE__, __LINE__);
    assert_contains(second.out, "x the baseline's speed");
    assert_contains(second.out, "not counted: upload");
    assert_contains(read_file("p.svg", NULL), ">copy.vector_per_item</text>");
    assert_exits(1, "--force", "bench copy --plot p.svg");
}

static void arithmetic_is_held_against_the_peak(void **state)
{
    (void)state;
    json_t *report = parse_json(assert_runs("bench peak --shape 2 --variant peak.portable " QUICKLY "--json").out);
    const json_t *row = json_array_get(json_object_get(only_case(report), "ranked"), 0);
    const double limit = number_in(json_object_get(json_object_get(report, "limits"), "peak"), "operations_per_second");
    assert_string_equal(text_in(only_case(report), "limit"), "peak");
    assert_true(is_near(number_in(row, "share"), number_in(row, "operations_per_second") / limit));
    json_decref(report);
}

static void wrong_kernels_are_not_ranked(void **state)
{
    (void)state;
    /* As a Windows editor saves it, under a name that is markup. */
    write_text("<late>.cl", "\xEF\xBB\xBF#include \"peak/arguments.h\"\r\n"
                            "__kernel void run(__global const uchar *source, __global uchar *target, ulong bytes) {\r\n"
                            "    for (ulong i = get_global_id(0); i < bytes; i += GROUP_SIZE * GROUP_COUNT)\r\n"
                            "        target[i] = source[i] + (i == 54321 ? PEAK_CHAINS : 0);\r\n"
                            "}");
    write_text("broken.cl", "#include \"peak/arguments.h\"\n\nnot OpenCL;\n");
    const command_result result = assert_exits(1, "2 of the checks failed",
                                               "bench copy --shape 100000 --variant copy.streaming_run " QUICKLY
                                               "--kernel '<late>.cl' --kernel broken.cl --json --plot p.svg");
    json_t *report = parse_json(result.out);
    const json_t *ranked = json_object_get(only_case(report), "ranked");
    const json_t *failed = json_object_get(only_case(report), "failed");
    assert_int_equal(json_array_size(ranked), 1);
    assert_string_equal(text_in(json_array_get(ranked, 0), "variant"), "copy.streaming_run");
    assert_contains(text_in(json_array_get(failed, 0), "error"), "<late>.cl failed on 100000-bytes: target[54321]");
    assert_contains(text_in(json_array_get(failed, 1), "error"), "broken.cl:3:");
    assert_contains(read_file("p.svg", NULL), "&lt;late&gt;.cl");
    json_decref(report);
}

static void the_example_kernel_is_ranked(void **state)
{
    (void)state;
    const command_result result = assert_runs(
        "bench quantize --scheme mxfp4 --shape 256x512 --variant quantize.batch_per_item " QUICKLY
        "--kernel '%s/examples/kernels/group_per_item.cl' --like quantize.batch_per_item --group-size 64 --json",
        CLQ_SOURCE_DIR);
    json_t *report = parse_json(result.out);
    assert_int_equal(json_array_size(json_object_get(only_case(report), "ranked")), 2);
    assert_int_equal(number_in(only_case(report), "bytes"), 256 * (512 * 2 + 512 / 2 + 512 / 32));
    assert_contains(result.out, "group_per_item.cl");
    json_decref(report);
}

static void mistakes_are_named_before_any_timing(void **state)
{
    (void)state;
    write_text("other.json", "{\"cases\": []}");
    write_text("newer.json", "{\"format\": \"clquant-bench\", \"version\": 2, \"cases\": []}");
    write_text("k.cl", "");
    write_file("wide.cl", "\xFF\xFE/\0/\0", 6);
    assert_exits(2, "copy, peak, quantize", "bench quantise");
    assert_exits(2, "not a shape", "bench copy --shape 12x0");
    assert_exits(2, "ROWSxCOLUMNS", "bench quantize --shape 12");
    assert_exits(2, "gemm takes no scheme", "bench gemm --scheme mxfp4");
    assert_exits(2, "name of an operation", "bench --scheme mxfp4");
    assert_exits(2, "they are 268435456-bytes", "bench copy --case nothing");
    assert_exits(2, "not a variant of copy", "bench copy --variant peak.portable");
    assert_exits(2, "name the operation", "bench --kernel k.cl");
    assert_exits(2, "copy.streaming_run", "bench copy --kernel k.cl --like copy.fast");
    assert_exits(2, ".svg", "bench copy --plot p.png");
    assert_exits(1, "missing.cl", "bench copy --kernel missing.cl");
    assert_exits(1, "UTF-8", "bench copy --kernel wide.cl");
    assert_exits(1, "other.json: it is not the output", "bench copy --baseline other.json");
    assert_exits(1, "newer clquant", "bench copy --baseline newer.json");
    assert_exits(1, "largest buffer", "bench copy --shape 1000000000000");
    assert_exits(1, "needs an OpenCL device", "bench --device reference");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(variants_are_ranked_against_the_copy_rate),
        scratch_test(arithmetic_is_held_against_the_peak),
        scratch_test(wrong_kernels_are_not_ranked),
        scratch_test(the_example_kernel_is_ranked),
        scratch_test(mistakes_are_named_before_any_timing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
