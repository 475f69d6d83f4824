/* Run by ./dev mpi. */
#include <stdio.h>
#include <string.h>

#include "support/command.h"

#define ON_THREE_RANKS "$CLQ_MPIRUN -n 3 $CLQ_MPI_COMMAND calibrate "

static void three_ranks_write_the_table_of_one(void **state)
{
    (void)state;
    for (size_t i = 0; i < 11; i++) {
        char path[64];
        snprintf(path, sizeof path, "s/%zu.safetensors", i);
        const test_tensor tensors[] = {{"a", "F32", 1, {2000 + 500 * i}, NULL, 0}, {"rare", "F32", 1, {i}, NULL, 0}};
        write_safetensors(path, tensors, i == 4 ? 2 : 1);
    }
    const command_result one = assert_runs("calibrate s --method kl -o one.json --save-state one --json");
    const command_result three = run_shell(ON_THREE_RANKS "s --method kl -o three.json --save-state three --json");
    assert_int_equal(three.status, 0);
    assert_same_file("three.json", "one.json");
    assert_same_file("three", "one");
    assert_string_equal(three.out, one.out);
    const char *warning = strstr(three.err, "only some samples");
    assert_true(warning && !strstr(warning + 1, "only some samples"));

    /* Only rank 0 looks at the output, and the others must not wait for it. */
    const command_result again = run_shell(ON_THREE_RANKS "s -o three.json");
    assert_int_not_equal(again.status, 0);
    assert_contains(again.err, "three.json");
}

int main(void)
{
    if (!getenv("CLQ_MPIRUN") || !getenv("CLQ_MPI_COMMAND"))
        return EXIT_SKIPPED;
    const struct CMUnitTest tests[] = {scratch_test(three_ranks_write_the_table_of_one)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
