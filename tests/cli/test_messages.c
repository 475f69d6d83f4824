/* What a newcomer reads: summaries, and the messages for common mistakes. */
#include <string.h>

#include "support/models.h"

#define QUANTIZE "quantize" ON_QUICK_DEVICE
#define assert_shell(status, fragment, ...) \
    check_command(run_shell(__VA_ARGS__), (status), (fragment), __FILE__, __LINE__)

static size_t occurrences(const char *text, const char *fragment)
{
    size_t count = 0;
    for (text = strstr(text, fragment); text; text = strstr(text + 1, fragment))
        count++;
    return count;
}

static void a_dry_run_claims_nothing_as_done(void **state)
{
    (void)state;
    write_llama("model", 32);
    const char *plan = assert_runs("quantize model --scheme mxfp4 --dry-run").out;
    assert_contains(plan, "Would quantize to mxfp4");
    assert_contains(plan, "Would leave alone");
    assert_int_equal(occurrences(plan, "Quantized") + occurrences(plan, "Left alone") + occurrences(plan, "Wrote"), 0);
}

static void a_summary_names_no_norm_and_repeats_nothing(void **state)
{
    (void)state;
    write_llama("model", 48);
    const char *summary = assert_runs(QUANTIZE "model -o out --scheme fp8,int8,nvfp4").out;
    assert_int_equal(occurrences(summary, "Quantized to"), 3);
    assert_int_equal(occurrences(summary, "input_layernorm"), 0);
    assert_int_equal(occurrences(summary, "model.embed_tokens.weight"), 1);
    assert_int_equal(occurrences(summary, "Left alone, as above: 4 tensors"), 2);
}

static void a_revision_may_have_slashes(void **state)
{
    (void)state;
    write_llama("hub/models--org--name/snapshots/abc", 32);
    write_text("hub/models--org--name/refs/refs/pr/1", "abc");
#define FROM_HUB "HF_HUB_CACHE=hub $CLQUANT quantize --scheme mxfp4 --dry-run org/name@"
    assert_shell(0, NULL, FROM_HUB "refs/pr/1");
    assert_shell(1, "hf download org/name --revision refs/pr/2", FROM_HUB "refs/pr/2");
    assert_null(strstr(assert_shell(1, "no such file", FROM_HUB "../snapshots/abc").err, "hf download"));
    assert_shell(1, "hf download org/name --revision refs/pr/1",
                 "rm hub/*/snapshots/abc/model-00002*; " FROM_HUB "refs/pr/1");
}

static void a_json_file_given_as_the_model_points_to_its_folder(void **state)
{
    (void)state;
    write_llama("model", 32);
    assert_exits(1, "give the model's folder instead: model/\n", QUANTIZE "model/config.json -o out --scheme fp8");
    assert_shell(1, "folder instead: .\n", "cd model; $CLQUANT quantize *.index.json --scheme fp8 --dry-run");
}

static void a_broken_link_among_the_side_files_gets_a_warning(void **state)
{
    (void)state;
    write_llama("model", 32);
    assert_string_equal(assert_runs(QUANTIZE "model -o whole --scheme fp8").err, "");
    assert_shell(0, NULL, "ln -sf ../blobs/gone model/tokenizer.json");
    assert_exits(0, "links to nothing: tokenizer.json.", QUANTIZE "model -o out --scheme fp8");
    assert_false(path_exists("out/tokenizer.json"));
}

static void a_driver_that_does_not_load_is_named(void **state)
{
    (void)state;
    write_text("vendors/gone.icd", "libgone.so.1\n");
    write_text("vendors/other.icd", "libm.so.6\n");
#define WITH_DRIVERS "unset OCL_ICD_FILENAMES; OCL_ICD_VENDORS=$PWD/vendors $CLQUANT "
    const command_result listing =
        assert_shell(0, "gone.icd names does not load: libgone.so.1", WITH_DRIVERS "devices");
    assert_contains(listing.out, "gone.icd names does not load: libgone.so.1");
    assert_contains(listing.out, "other.icd names does not load");
    assert_shell(1, "libgone.so.1", WITH_DRIVERS "selftest --device gpu");
    assert_shell(0, NULL, "cp /etc/OpenCL/vendors/pocl.icd vendors || true");
    assert_null(strstr(assert_shell(0, NULL, WITH_DRIVERS "devices").out, "pocl.icd"));
}

/* A limit on the size of files fails PoCL's writes just as a full disk does. */
static void a_full_kernel_cache_is_not_blamed_on_the_kernel(void **state)
{
    (void)state;
    const char *message =
        assert_shell(
            1, "the disk of its cache (cache) is full",
            "ulimit -f 8; POCL_CACHE_DIR=cache $CLQUANT cast --generate normal --shape 32 -s mxfp4 -o out --device cpu")
            .err;
    assert_int_equal(occurrences(message, "\n"), 1);
    assert_null(strstr(message, "compile"));
}

/* The reader takes the first verdict and kills the command, which by then must not have finished. */
static void the_selftest_prints_each_verdict_at_once(void **state)
{
    (void)state;
    const char *shown =
        assert_shell(0, NULL,
                     "mkfifo pipe; $CLQUANT selftest --quick --device cpu >pipe & "
                     "while read -r line; do echo \"$line\"; case $line in ok*) kill -9 $!;; esac; done <pipe")
            .out;
    assert_contains(shown, "\nok ");
    assert_null(strstr(shown, " passed, "));
}

static void write_doubles(const char *path, double step, bool passes_through_f32)
{
    double values[256];
    for (int i = 0; i < 256; i++)
        values[i] = passes_through_f32 ? (float)((i - 100) * step) : (i - 100) * step;
    write_file(path, values, sizeof values);
}

static void raw_f64_is_noticed(void **state)
{
    (void)state;
    write_doubles("wide.bin", 0.0123456789, false);
    write_doubles("widened.bin", 0.0123456789, true);
    write_doubles("whole.bin", 1, false);
    assert_exits(0, "wide.bin: it is read as f32, but its values look like f64", "calibrate wide.bin" ON_QUICK_DEVICE);
    assert_exits(0, "look like f64", "calibrate widened.bin" ON_QUICK_DEVICE);
    assert_int_equal(occurrences(assert_runs("calibrate whole.bin wide.bin" ON_QUICK_DEVICE).err, "look like f64"), 1);
    assert_exits(0, "look like f64", "cast wide.bin --dtype f32 -s mxfp4 -o cast.safetensors" ON_QUICK_DEVICE);
    assert_exits(0, "look like f64", "compare wide.bin widened.bin --dtype f32" ON_QUICK_DEVICE);
    assert_exits(1, "that size fits f64", "cast wide.bin --dtype f32 --shape 8x32 -s mxfp4 -o out" ON_QUICK_DEVICE);
    assert_exits(1, "that size fits f32", "cast wide.bin --dtype f16 --shape 16x32 -s mxfp4 -o out" ON_QUICK_DEVICE);

    assert_runs("cast --generate normal --shape 8x256 -s mxfp4 --raw -o floats" ON_QUICK_DEVICE);
    assert_null(strstr(assert_runs("calibrate floats/input.bin" ON_QUICK_DEVICE).err, "f64"));
}

static void calibrate_warns_of_options_that_do_nothing(void **state)
{
    (void)state;
    write_safetensors("named.safetensors", &(test_tensor){"x", "F32", 1, .shape = {64}}, 1);
    write_doubles("raw.bin", 1, false);
#define CALIBRATE "calibrate named.safetensors" ON_QUICK_DEVICE
    assert_exits(0, "--dtype has no effect", CALIBRATE "--dtype bf16");
    assert_exits(0, "--name has no effect", CALIBRATE "--name y");
    assert_exits(2, "--shape", CALIBRATE "--shape 64");
    assert_exits(0, "percentile has no effect", CALIBRATE "--percentile 99");
    assert_exits(0, "unless the method is kl", CALIBRATE "--max-clipped 0");
    assert_exits(0, "no effect with classic", CALIBRATE "--method kl --classic --max-clipped 0.1");
    assert_exits(0, "kl is always symmetric", CALIBRATE "--method kl --asymmetric");
    const char *used =
        assert_runs(CALIBRATE "raw.bin --dtype bf16 --name y --percentile 99 --method-for x=percentile").err;
    assert_null(strstr(used, "no effect"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_dry_run_claims_nothing_as_done),
        scratch_test(a_summary_names_no_norm_and_repeats_nothing),
        scratch_test(a_revision_may_have_slashes),
        scratch_test(a_json_file_given_as_the_model_points_to_its_folder),
        scratch_test(a_broken_link_among_the_side_files_gets_a_warning),
        scratch_test(a_driver_that_does_not_load_is_named),
        scratch_test(a_full_kernel_cache_is_not_blamed_on_the_kernel),
        scratch_test(the_selftest_prints_each_verdict_at_once),
        scratch_test(raw_f64_is_noticed),
        scratch_test(calibrate_warns_of_options_that_do_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
