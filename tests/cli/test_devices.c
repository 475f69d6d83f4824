/* clquant devices, selftest and tune. */
#include <string.h>

#include "support/command.h"

#define assert_shell(status, fragment, ...) \
    check_command(run_shell(__VA_ARGS__), (status), (fragment), __FILE__, __LINE__)

static void devices_are_listed_and_one_is_marked(void **state)
{
    (void)state;
    json_t *report = parse_json(assert_runs("devices --device cpu --json").out);
    const json_t *chosen = json_array_get(json_object_get(report, "devices"),
                                          (size_t)json_integer_value(json_object_get(report, "chosen")));
    assert_string_equal(json_string_value(json_object_get(chosen, "kind")), "cpu");
    assert_contains(assert_runs("devices").out, json_string_value(json_object_get(chosen, "name")));
    json_decref(report);
    assert_contains(assert_runs("devices --device reference").out, "* reference");
    assert_contains(assert_runs("devices --variants").out, "copy.vector_per_item\n");
    assert_contains(assert_exits(1, "no device '63'", "devices --device 63").out, "  reference");
    assert_contains(assert_shell(0, "pocl-opencl-icd", "OCL_ICD_VENDORS=./ $CLQUANT devices").out, "* reference");
    write_text("file", "");
    assert_shell(1, "Set POCL_CACHE_DIR", "POCL_CACHE_DIR=file/cache $CLQUANT devices --device cpu");
}

static void the_selftest_names_the_driver_and_each_variant(void **state)
{
    (void)state;
    const char *report = assert_runs("selftest --device cpu --variant peak.portable,peak.nvidia_mma").out;
    assert_contains(report, "Portable Computing Language, driver");
    assert_contains(report, "skipped  peak.nvidia_mma");
    assert_contains(report, "1 program, and a large problem");
    assert_contains(report, "1 passed, 0 failed, 1 skipped");
}

/* PoCL adds these flags to every build, which stands in for a driver that miscompiles. */
static void the_selftest_reports_a_broken_driver(void **state)
{
    (void)state;
    const char *report = assert_shell(1, "1 of the checks failed",
                                      "POCL_EXTRA_BUILD_FLAGS=-Dulong=uchar $CLQUANT selftest --quick --device cpu "
                                      "--variant copy.vector_per_item")
                             .out;
    assert_contains(report, "FAILED   copy.vector_per_item");
    assert_contains(report, "(built with -DWORK_GROUP=256)");
    assert_contains(report, "bug report");
}

static json_t *tune(const char *arguments, const char *warning)
{
    return parse_json(
        assert_shell(0, warning, "CLQ_TUNING_DIR=store $CLQUANT tune --device cpu --json %s", arguments).out);
}

/* What a search that has no time reports: the values that dispatch uses. */
static json_int_t current_value(const char *warning)
{
    json_int_t value = 0;
    json_t *report = tune("--variant copy.streaming_run --seconds 1e-9", warning);
    assert_int_equal(json_unpack(report, "{s[{s{sI}}]}", "variants", "values", "BYTES_PER_ITEM", &value), 0);
    json_decref(report);
    return value;
}

static void store_with(const char *path, const char *key, const char *value)
{
    json_t *store = parse_json(read_file(path, NULL));
    json_object_set_new(store, key, json_loads(value, JSON_DECODE_ANY, NULL));
    assert_int_equal(json_dump_file(store, path, 0), 0);
    json_decref(store);
}

static void tuned_values_are_stored_read_and_forgotten(void **state)
{
    (void)state;
    /* On 1 MiB, the default gives one core all the work. */
    json_t *report = tune("copy --variant copy.streaming_run --shape 1048576 --seconds 600", NULL);
    const char *path = free_after_test(strdup(json_string_value(json_object_get(report, "store"))));
    json_int_t winner = 0;
    int tried = 0;
    int rejected = -1;
    assert_int_equal(json_unpack(report, "{s[{si si s{sI}}!]}", "variants", "tried", &tried, "rejected", &rejected,
                                 "values", "BYTES_PER_ITEM", &winner),
                     0);
    json_decref(report);
    assert_int_equal(tried, 3);
    assert_int_equal(rejected, 0);
    assert_int_equal(current_value(NULL), winner);

    static const char larger[] = "{\"copy.streaming_run\": {\"BYTES_PER_ITEM\": 4194304}, \"later.variant\": {}}";
    store_with(path, "variants", larger);
    assert_int_equal(current_value(NULL), 4 << 20);
    json_decref(tune("peak --reset", NULL));
    assert_int_equal(current_value(NULL), 4 << 20);
    json_decref(tune("--reset", NULL));
    assert_int_equal(current_value(NULL), 1 << 20);
    assert_contains(read_file(path, NULL), "later.variant");

    store_with(path, "variants", "{\"copy.streaming_run\": {\"BYTES_PER_ITEM\": 7}}");
    assert_int_equal(current_value(NULL), 1 << 20);
    store_with(path, "variants", larger);
    store_with(path, "version", "2");
    assert_int_equal(current_value("another version"), 1 << 20);
    store_with(path, "variants", larger);
    store_with(path, "device", "\"a newer driver\"");
    assert_int_equal(current_value("another device"), 1 << 20);
    write_text(path, "{\"format\": \"clq");
    assert_int_equal(current_value("damaged"), 1 << 20);
}

static void tuning_needs_a_place_for_its_values(void **state)
{
    (void)state;
    write_text("file", "");
    assert_shell(1, "set CLQ_TUNING_DIR", "CLQ_TUNING_DIR= $CLQUANT tune");
    assert_shell(1, "file", "CLQ_TUNING_DIR=file/store $CLQUANT tune");
    assert_shell(0, NULL, "unset CLQ_TUNING_DIR; XDG_CACHE_HOME=$PWD/cache $CLQUANT tune --reset");
    assert_int_equal(count_entries("cache/clquant/tuning"), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(devices_are_listed_and_one_is_marked),
        scratch_test(the_selftest_names_the_driver_and_each_variant),
        scratch_test(the_selftest_reports_a_broken_driver),
        scratch_test(tuned_values_are_stored_read_and_forgotten),
        scratch_test(tuning_needs_a_place_for_its_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
