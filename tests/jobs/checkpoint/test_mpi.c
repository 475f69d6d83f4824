/* Several ranks on one job. `./dev mpi` builds the command for this, and names it and its launcher. */
#include <math.h>
#include <string.h>

#include "drivers/mock.h"
#include "support/models.h"

#define JOB " quantize model --scheme nvfp4,mxfp4" ON_DEVICE "--json -o "
#define launch(status, fragment, ranks, arguments)                                                                 \
    check_command(run_shell("timeout 120 $CLQ_MPIRUN -n " #ranks " $CLQ_MPI_COMMAND" arguments), status, fragment, \
                  __FILE__, __LINE__)

static void three_ranks_give_the_bytes_and_the_report_of_one(void **state)
{
    (void)state;
    write_llama("model", 128);
    json_t *alone = parse_json(assert_runs(JOB "out").out);
    assert_int_equal(run_shell("mv out expected").status, 0);
    json_t *together = parse_json(launch(0, NULL, 3, JOB "out").out);
    assert_same_folder("out", "expected");
    assert_true(json_equal(json_object_get(alone, "outputs"), json_object_get(together, "outputs")));
    assert_int_equal(count_entries("."), 3);
    json_decref(alone);
    json_decref(together);

    launch(0, NULL, 4, JOB "out --force"); /* more ranks than shards */
    assert_same_folder("out", "expected");
    launch(1, "--force", 3, JOB "out");
}

static void one_ranks_failure_ends_them_all(void **state)
{
    (void)state;
    const float values[32] = {[5] = NAN};
    const test_tensor tensors[] = {MATRIX("layers.0.fc", 4, 32),
                                   {"layers.1.fc.weight", "F32", 2, {1, 32}, .data = values}};
    write_sharded_model("model", LLAMA_CONFIG, tensors, 2, 2);
    launch(1, "rank 1: model/model-00002-of-00002.safetensors: tensor 'layers.1.fc.weight'", 3, JOB "out");
    assert_int_equal(count_entries("."), 1);
}

static void ranks_on_one_machine_take_different_devices(void **state)
{
    (void)state;
    write_llama("model", 32);
    check_command(run_shell("timeout 120 $CLQ_MPIRUN -n 2 env " TWO_DEVICES
                            "MOCK_LOG=opened LD_PRELOAD=" CLQ_MOCK_DRIVER
                            " $CLQ_MPI_COMMAND quantize model --scheme mxfp4 --device cpu -o out"),
                  0, NULL, __FILE__, __LINE__);
    assert_string_equal(run_shell("sort opened").out, "0\n1\n");
}

static void a_build_without_mpi_says_so(void **state)
{
    (void)state;
    write_llama("model", 32);
    if (run_shell("ldd $CLQUANT | grep -q libmpi").status == 0)
        skip();
    check_command(run_shell("$CLQ_MPIRUN -n 2 $CLQUANT" JOB "out"), 1, "built without MPI", __FILE__, __LINE__);
}

int main(void)
{
    if (!getenv("CLQ_MPIRUN") || !getenv("CLQ_MPI_COMMAND"))
        return EXIT_SKIPPED;
    const struct CMUnitTest tests[] = {
        scratch_test(three_ranks_give_the_bytes_and_the_report_of_one),
        scratch_test(one_ranks_failure_ends_them_all),
        scratch_test(ranks_on_one_machine_take_different_devices),
        scratch_test(a_build_without_mpi_says_so),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
