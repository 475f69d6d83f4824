/* The commands on a driver that crashes, hangs, fails or is busy. */
#include <stdio.h>
#include <string.h>

#include "drivers/mock.h"
#include "support/models.h"

#define MOCKED "CLQ_TUNING_DIR=store LD_PRELOAD=" CLQ_MOCK_DRIVER " $CLQUANT "
#define FIRST "copy.streaming_run"
#define SECOND "copy.vector_per_item"
#define BOTH "selftest --device cpu --quick --variant " FIRST "," SECOND
#define IN_FIRST "MOCK_KERNEL=copy/streaming_run.cl MOCK_FAULT="

#define assert_shell(status, fragment, ...) \
    check_command(run_shell(__VA_ARGS__), (status), (fragment), __FILE__, __LINE__)

/* The copy runs in a new process of this program, which reads the store afresh. */
static const char *self;

static int print_variant_of_copy(const char *forced)
{
    clq_context *context;
    clq_error error;
    float values[2] = {1, 0};
    const clq_tensor source = {CLQ_F32, 1, {1}, .data = &values[0]}, target = {CLQ_F32, 1, {1}, .data = &values[1]};
    if (clq_context_create(CLQ_CONTEXT_OPTIONS(.device = "cpu", .variant = forced), &context, &error) != CLQ_OK)
        return 1;
    const bool is_copied = clq_copy(context, &source, &target, &error) == CLQ_OK && values[1] == 1;
    printf("%s", is_copied ? clq_context_last_variant(context, "copy") : error.message);
    clq_kernel_report *report;
    const bool is_refused = clq_selftest_isolated(NULL, NULL, &report, NULL) == CLQ_UNSUPPORTED;
    clq_context_destroy(context);
    return !is_refused;
}

static const char *variant_of_copy(const char *forced)
{
    return assert_shell(0, NULL, "CLQ_TUNING_DIR=store %s copy %s", self, forced).out;
}

static void assert_survives(const char *fault, const char *options, const char *cause)
{
    const char *report =
        assert_shell(1, "1 of the checks failed", IN_FIRST "%s " MOCKED BOTH " %s", fault, options).out;
    assert_contains(report, "FAILED   " FIRST);
    assert_contains(report, cause);
    assert_contains(report, "ok       " SECOND);
    assert_contains(report, "1 passed, 1 failed");
}

static void a_crash_is_named_and_avoided_until_the_variant_passes(void **state)
{
    (void)state;
    assert_string_equal(variant_of_copy(""), FIRST);
    assert_survives("crash", "", "the driver crashed (Segmentation fault)");
    assert_string_equal(variant_of_copy(""), SECOND);
    assert_string_equal(variant_of_copy(FIRST), FIRST);
    assert_shell(0, NULL, MOCKED BOTH);
    assert_string_equal(variant_of_copy(""), FIRST);
}

/* The test before has compiled the kernels, so nothing but the hang takes long. */
static void a_hang_is_named_and_avoided(void **state)
{
    (void)state;
    assert_survives("hang", "--timeout 5", "the driver hung (no progress in 5 s)");
    assert_string_equal(variant_of_copy(""), SECOND);
}

static void a_bad_access_is_no_lack_of_memory(void **state)
{
    (void)state;
    assert_survives("bad-access", "",
                    "from a bad memory access or a lack of resources (a kernel or a transfer gave OpenCL error -5); "
                    "the driver's last message was: planted illegal address");
    assert_string_equal(variant_of_copy(""), SECOND);
}

static void what_is_not_the_variants_fault_is_not_remembered(void **state)
{
    (void)state;
    assert_survives("kill", "", "ended from outside");
    const char *report = assert_shell(0, "during " SECOND "; testing that again in a new process",
                                      "MOCK_KERNEL=copy/vector_per_item.cl MOCK_FAULT=late-crash " MOCKED BOTH)
                             .out;
    assert_contains(report, "2 passed, 0 failed");
    assert_false(path_exists("store"));
}

static void edit_store(const char *expression)
{
    assert_shell(0, NULL, "cp kept store/*.avoided.json && sed -i '%s' store/*.avoided.json", expression);
}

static void the_memory_is_of_one_driver_and_one_kernel(void **state)
{
    (void)state;
    assert_shell(1, NULL, "MOCK_KERNEL=copy/ MOCK_FAULT=crash " MOCKED "selftest copy --device cpu");
    assert_contains(variant_of_copy(""),
                    SECOND " is avoided until it passes 'clquant selftest', where the driver crashed");
    /* A quick test does not pardon what a deeper one found. */
    assert_shell(0, NULL, MOCKED BOTH " && cp store/*.avoided.json kept");
    assert_contains(variant_of_copy(""), "is avoided");
    edit_store("s/\"kernel\": \"/&0/");
    assert_string_equal(variant_of_copy(""), FIRST);
    edit_store("s/; driver /&0/");
    assert_string_equal(variant_of_copy(""), FIRST);
    edit_store("s/\"version\": 1/&0/");
    assert_string_equal(variant_of_copy(""), FIRST);
    assert_shell(0, "another version of clquant wrote it; 'clquant selftest' replaces it", MOCKED BOTH);
    assert_string_equal(assert_shell(0, NULL, MOCKED BOTH).err, "");
}

static void assert_takes(const char *letters, const char *device, const char *marked, const char *warning)
{
    assert_contains(
        assert_shell(0, warning, TWO_DEVICES "MOCK_DEVICES=%s " MOCKED "devices --device %s", letters, device).out,
        marked);
}

static void auto_moves_on_from_a_gpu_that_cannot_be_used(void **state)
{
    (void)state;
    assert_takes("gg", "auto", "* 0  gpu", NULL);
    assert_takes("bg", "gpu", "* 1  gpu", "another program holds it");
    assert_takes("o", "auto", "* 1  cpu", "it offers only OpenCL C 1.1");
    assert_takes("b", "all", "* 1  cpu", "going on without it");
    assert_takes("bbbb", "auto", "* reference", "the scalar reference will do the work");
    assert_shell(1, "device 0", TWO_DEVICES "MOCK_DEVICES=b " MOCKED "devices --device gpu");
    assert_shell(1, "device 0", TWO_DEVICES "MOCK_DEVICES=b " MOCKED "devices --device 0,1");
}

static void the_report_has_every_part_despite_a_crash(void **state)
{
    (void)state;
    assert_shell(1, "checks failed",
                 "MOCK_KERNEL=extremes/ MOCK_FAULT=crash " MOCKED
                 "report --device cpu --seconds 3000 --variant peak.portable,extremes.chunks_per_item");
    json_t *report = read_json("clquant-report.json");
    const char *format, *driver, *passed, *crashed, *cause, *timed, *lost;
    double seconds;
    int is_complete;
    assert_int_equal(json_unpack(report, "{ss s[{ss}] s{s[{ss}{ss ss}!]} s{sb s[{s[{ss sf}]}] s[{ss}!]} s{}}", "format",
                                 &format, "devices", "driver", &driver, "selftest", "variants", "variant", &passed,
                                 "variant", &crashed, "error", &cause, "bench", "complete", &is_complete, "cases",
                                 "ranked", "variant", &timed, "seconds", &seconds, "lost_cases", "operation", &lost,
                                 "tune"),
                     0);
    assert_string_equal(format, "clquant-report");
    assert_string_equal(passed, "peak.portable");
    assert_string_equal(crashed, "extremes.chunks_per_item");
    assert_contains(cause, "crashed");
    assert_string_equal(timed, "peak.portable");
    assert_string_equal(lost, "extremes");
    assert_true(is_complete && seconds > 0 && *driver);
    json_decref(report);
    assert_shell(1, "--force", MOCKED "report");
}

static void the_report_ends_on_time_and_needs_no_device(void **state)
{
    (void)state;
    run_shell("MOCK_KERNEL=copy/ MOCK_FAULT=hang " MOCKED
              "report --device cpu --seconds 3 --timeout 3000 -o late.json");
    json_t *report = read_json("late.json");
    assert_false(json_is_true(json_object_get(json_object_get(report, "selftest"), "complete")));
    json_decref(report);
    assert_shell(1, NULL, "ls store/*.avoided.json || exit 1");

    assert_shell(1, "3 of the checks failed", MOCKED "report --device 63 -o none.json");
    assert_contains(read_file("none.json", NULL), "there is no device '63'");
    assert_shell(2, "unknown device", MOCKED "report --device cuda -o wrong.json");
    assert_false(path_exists("wrong.json"));
}

int main(int count, char **arguments)
{
    if (count > 1)
        return print_variant_of_copy(arguments[2]);
    static char path[4096];
    self = realpath("/proc/self/exe", path);
    const struct CMUnitTest tests[] = {
        scratch_test(a_crash_is_named_and_avoided_until_the_variant_passes),
        scratch_test(a_hang_is_named_and_avoided),
        scratch_test(a_bad_access_is_no_lack_of_memory),
        scratch_test(what_is_not_the_variants_fault_is_not_remembered),
        scratch_test(the_memory_is_of_one_driver_and_one_kernel),
        scratch_test(auto_moves_on_from_a_gpu_that_cannot_be_used),
        scratch_test(the_report_has_every_part_despite_a_crash),
        scratch_test(the_report_ends_on_time_and_needs_no_device),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
