#include <math.h>
#include <string.h>

#include "reference/floats.h"
#include "support/gguf.h"
#include "support/models.h"

#define QUANTIZE "quantize" ON_QUICK_DEVICE "model --force "
#define UP "model.layers.1.mlp.up_proj.weight"

enum {
    WIDTH = 64
};

static const char *const up_alone[] = {"blk.1.ffn_up.weight", NULL};

static int set_up(void **state)
{
    enter_scratch_folder(state);
    write_whole_llama("model", WIDTH, "", NULL);
    return 0;
}

static void write_every_eighth(const char *const *names, float eighth, float others)
{
    float values[WIDTH];
    for (size_t i = 0; i < WIDTH; i++)
        values[i] = i % 8 ? others : eighth;
    write_imatrix("imatrix.dat", names, values, WIDTH);
}

/* Over every `step`th column. */
static double squared_error(const char *path, size_t step)
{
    assert_runs("dequantize" ON_QUICK_DEVICE "%s -o back --dtype f32 --force", path);
    const float *decoded = read_tensor("back/model.safetensors", UP).data;
    const void *original = read_tensor("model/model.safetensors", UP).data;
    double sum = 0;
    for (size_t i = 0; i < (size_t)WIDTH * WIDTH; i += step)
        sum += pow((double)decoded[i] - clqi_load_float(original, CLQ_BF16, i), 2);
    return sum;
}

static void important_columns_lose_less_in_both_containers(void **state)
{
    (void)state;
    const char *const jobs[][2] = {{"m.gguf", "Q4_0 --pure"}, {"m", "int4 --group-size 32"}, {"m", "nvfp4"}};
    write_every_eighth(up_alone, 1000, 1);
    for (size_t i = 0; i < sizeof jobs / sizeof *jobs; i++) {
        assert_runs(QUANTIZE "-o %s --scheme %s", jobs[i][0], jobs[i][1]);
        const double plain = squared_error(jobs[i][0], 8);
        const command_result result =
            assert_runs(QUANTIZE "-o %s --scheme %s --imatrix imatrix.dat --tile-bytes 64", jobs[i][0], jobs[i][1]);
        assert_contains(result.err, "no importances for these matrices");
        assert_true(squared_error(jobs[i][0], 8) < 0.7 * plain);
    }
}

static void zeros_do_no_harm_and_are_reported(void **state)
{
    (void)state;
    assert_runs(QUANTIZE "-o m.gguf --scheme Q4_0");
    const double plain = squared_error("m.gguf", 1);
    for (int eighth = 0; eighth < 2; eighth++) {
        write_every_eighth(up_alone, (float)eighth, 0);
        assert_contains(assert_runs(QUANTIZE "-o m.gguf --scheme Q4_0 --imatrix imatrix.dat").err,
                        eighth ? "some zero importances" : "only zero importances");
        assert_true(squared_error("m.gguf", 1) < 1.1 * plain);
    }
}

static void a_file_that_cannot_be_right_is_refused(void **state)
{
    (void)state;
    for (int is_gguf = 0; is_gguf < 2; is_gguf++) {
        const char *job = is_gguf ? "-o m.gguf --scheme Q4_0" : "-o m --scheme int4";
        write_every_eighth(up_alone, NAN, 1);
        assert_exits(1, "imatrix.dat: entry 'blk.1.ffn_up.weight': importance 0 is",
                     QUANTIZE "%s --imatrix imatrix.dat", job);
        write_imatrix("imatrix.dat", up_alone, (const float[2 * WIDTH]){1}, (size_t)2 * WIDTH);
        assert_exits(1, "128 importances for 'blk.1.ffn_up.weight'", QUANTIZE "%s --imatrix imatrix.dat", job);
        write_every_eighth((const char *const[]){"blk.0.ssm_in.weight", NULL}, 1, 1);
        assert_exits(1, "for none of the model's matrices", QUANTIZE "%s --imatrix imatrix.dat", job);
    }
    assert_false(path_exists("m") || path_exists("m.gguf"));
    write_every_eighth((const char *const[]){"blk.1.ffn_up.weight", "blk.2.ffn_up.weight", NULL}, 1, 1);
    assert_contains(assert_runs(QUANTIZE "-o m.gguf --scheme Q4_0 --imatrix imatrix.dat").err, "another model's");
    assert_contains(assert_runs(QUANTIZE "-o m --scheme int4 --imatrix imatrix.dat").err, "another model's");
}

static clq_status plan_saving(const char *output, const char *path)
{
    clq_context *context = open_reference();
    clq_job *job = NULL;
    const char *scheme = strstr(output, ".gguf") ? "Q4_0" : "int4";
    const clq_status status =
        clq_job_open(context, "model", output,
                     CLQ_CHECKPOINT_OPTIONS(.scheme = scheme, .save_imatrix = path, .force = true, .dry_run = true),
                     NULL, &job, &test_error);
    clq_job_close(job);
    clq_context_destroy(context);
    return status;
}

static void saving_replaces_only_an_importance_matrix(void **state)
{
    (void)state;
    assert_fails(plan_saving("out", "./out/imatrix.gguf"), CLQ_INVALID_ARGUMENT, "outside it");
    assert_fails(plan_saving("m.gguf", "./m.gguf"), CLQ_INVALID_ARGUMENT, "another path");
    assert_fails(plan_saving("out", "model/model.safetensors"), CLQ_OUTPUT_EXISTS, "not an importance matrix");
    write_imatrix("outer.dat", up_alone, (const float[]){1}, 1);
    assert_ok(plan_saving("out", "outer.dat"));
}

#define model_test(test) cmocka_unit_test_setup_teardown(test, set_up, leave_scratch_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        model_test(important_columns_lose_less_in_both_containers),
        model_test(saving_replaces_only_an_importance_matrix),
        model_test(zeros_do_no_harm_and_are_reported),
        model_test(a_file_that_cannot_be_right_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
