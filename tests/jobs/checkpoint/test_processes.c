/* The command under signals, and on several devices. */
#include <signal.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "base/random.h"
#include "support/models.h"

#define SLOW_JOB "quantize model --scheme nvfp4,int8 --device reference --tile-bytes 8192 --force -o "
#define JOB "quantize model --scheme mxfp4,nvfp4,fp8 --tile-bytes 16384 -o "

enum {
    KILLS = 50
};

static void sleep_for(double seconds)
{
    const long nanoseconds = (long)(seconds * 1e9);
    nanosleep(&(struct timespec){nanoseconds / 1000000000, nanoseconds % 1000000000}, NULL);
}

/* Neither the output nor the staged one: whatever has a config, or a shard with a header, is complete. */
static void assert_nothing_loads_wrongly(void)
{
    if (path_exists("out"))
        assert_same_folder("out", "expected");
    check_command(run_shell("cd .out.partial/new 2>/dev/null || exit 0; for f in */*.safetensors; do "
                            "if [ -e $(dirname $f)/config.json ] || head -c 9 $f 2>/dev/null | grep -qa '{'; "
                            "then cmp $f ../../expected/$f >&2 || exit 1; fi; done"),
                  0, NULL, __FILE__, __LINE__);
}

static void survives_being_killed_at_any_moment(void **state)
{
    (void)state;
    write_llama("model", 128);
    const double start = clqi_now();
    assert_runs(SLOW_JOB "expected");
    double seconds = clqi_now() - start;
    uint64_t seed = 1;
    for (int kills = 0; kills < KILLS;) {
        const running_command command = start_clquant(SLOW_JOB "out");
        sleep_for(seconds * 1.1 * (double)clqi_random_below(&seed, 1000) / 1000);
        kill(command.pid, SIGKILL);
        const int status = finish_command(command).status;
        assert_true(status == 0 || status == 128 + SIGKILL);
        kills += status != 0;
        seconds *= status ? 1.01 : 0.9; /* the machine's load may have changed */
        assert_nothing_loads_wrongly();
        assert_runs(SLOW_JOB "out");
        assert_same_folder("out", "expected");
        assert_false(path_exists(".out.partial"));
        /* Every other run has a finished output to replace. */
        assert_int_equal(run_shell(kills % 2 ? "rm -r out" : "true").status, 0);
    }
}

/* Stops the job once it has recorded some work, and checks that the next run goes on from there. */
static command_result interrupt(int signal)
{
    assert_int_equal(run_shell("rm -rf out").status, 0);
    const running_command command = start_clquant(SLOW_JOB "out");
    size_t recorded = 0;
    while (!recorded && !path_exists("out")) {
        sleep_for(0.001);
        if (path_exists(".out.partial/journal-0"))
            read_file(".out.partial/journal-0", &recorded);
    }
    kill(command.pid, signal);
    const command_result result = finish_command(command);
    assert_false(path_exists("out"));
    assert_contains(assert_runs(SLOW_JOB "out").out, "Resumed");
    assert_same_folder("out", "expected");
    return result;
}

static void continues_after_ctrl_c_or_a_kill(void **state)
{
    (void)state;
    write_llama("model", 768);
    assert_runs(SLOW_JOB "expected");
    assert_contains(interrupt(SIGINT).err, "run the same command to continue");
    assert_int_equal(interrupt(SIGKILL).status, 128 + SIGKILL);
}

static void every_device_gives_the_same_bytes(void **state)
{
    (void)state;
    write_llama("model", 256);
    assert_runs(JOB "expected --device reference");
    assert_string_equal(assert_runs(JOB "one" ON_DEVICE).err, "");
    assert_same_folder("one", "expected");
    check_command(run_shell("CLQ_SIMULATE=discrete $CLQUANT " JOB "discrete" ON_DEVICE), 0, NULL, __FILE__, __LINE__);
    assert_same_folder("discrete", "expected");
    /* PoCL 4 renamed its driver. */
    check_command(run_shell("export POCL_DEVICES='cpu cpu'; $CLQUANT selftest --device 1 copy >/dev/null 2>&1 || "
                            "POCL_DEVICES='pthread pthread'; $CLQUANT " JOB "two --device 0,1"),
                  0, NULL, __FILE__, __LINE__);
    assert_same_folder("two", "expected");
}

static void uses_the_reference_without_a_driver(void **state)
{
    (void)state;
    write_llama("model", 32);
    assert_runs(JOB "expected --device reference");
    check_command(run_shell("mkdir none; unset OCL_ICD_FILENAMES; OCL_ICD_VENDORS=$PWD/none $CLQUANT " JOB "out"), 0,
                  "reference", __FILE__, __LINE__);
    assert_same_folder("out", "expected");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(survives_being_killed_at_any_moment),
        scratch_test(continues_after_ctrl_c_or_a_kill),
        scratch_test(every_device_gives_the_same_bytes),
        scratch_test(uses_the_reference_without_a_driver),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
