#include <pty.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/size.h"
#include "support/command.h"

/* Minutes of work, in little memory. */
#define LONG_CAST "cast zeros.bin --dtype f32 -s mxfp4 --scale-rule search --device reference -o out.safetensors"

static void every_command_has_help_with_an_example(void **state)
{
    (void)state;
    const char *overview = assert_runs("--help").out;
    const char *manual = assert_runs("--manual").out;
    const char *line = strstr(overview, "Commands:\n");
    size_t count = 0;
    assert_non_null(line);
    for (char name[32]; (line = strchr(line + 1, '\n')) && line[1] == ' ' && sscanf(line, "%31s", name) == 1; count++) {
        char call[64];
        snprintf(call, sizeof call, "clquant %s", name);
        const char *help = assert_runs("%s --help", name).out;
        assert_contains(strstr(help, "\nExample:\n"), call);
        assert_contains(help, "--device");
        assert_contains(manual, call);
        assert_string_equal(assert_runs("help %s", name).out, help);
        if (strcmp(name, "bench") == 0) /* the longest list of choices */
            assert_contains(help, "conv.portable");
    }
    assert_true(count >= 3);
    assert_contains(assert_runs("--version").out, clq_version());
}

static void wrong_usage_exits_with_2_and_lists_what_is_valid(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "Usage:"},
        {"csat", "unknown command 'csat'; choose from"},
        {"--json cast", "a command must come before '--json'"},
        {"cast a -o b --shceme x", "unknown option '--shceme'; choose from --output, --scheme"},
        {"cast a -o b --sch mxfp4", "unknown option"},
        {"cast a -o b", "--scheme is required; choose from mxfp4"},
        {"cast a -o b -s mxfp5", "choose from mxfp4"},
        {"cast a -o --scheme mxfp4", "--output needs a value"},
        {"cast a -o b -o c -s mxfp4", "given twice"},
        {"cast a -o '' -s mxfp4", "takes a path"},
        {"cast a b -o c -s mxfp4", "unexpected argument 'b'"},
        {"cast a -o b -s int4 --group-size -1", "a whole number"},
        {"cast a -o b -s int4 --group-size 32k", "a whole number"},
        {"cast a -o b -s int4 --axis 4294967296", "a whole number"},
        {"cast a -o b -s int4 --scale nan", "takes a number"},
        {"cast a -o b -s int4 --raw=1", "takes no value"},
        {"cast a -o b -s int4 --verify some", "choose from off, sample, all"},
        {"cast a -o b -s int4 --device tpu", "'tpu'"},
        {"cast a -o b -s int4 --variant quantize.none", "choose from quantize."},
        {"compare a", "an argument is missing"},
        {"--completion csh", "choose from bash, zsh, fish"},
    };
    for (size_t i = 0; i < CLQI_COUNT(cases); i++)
        assert_string_equal(assert_exits(2, cases[i][1], "%s", cases[i][0]).out, "");
}

static void options_take_every_usual_form(void **state)
{
    (void)state;
    write_safetensors("-a.safetensors", &(test_tensor){"w", "F32", 2, .shape = {2, 3}}, 1);
    assert_string_equal(assert_runs("cast -qfoq --scheme=int8 --axis -1 --device reference -- -a.safetensors").out, "");
    assert_int_equal(read_tensor("q", "w.scales").shape[1], 3);
}

static void bash_completes_commands_options_and_values(void **state)
{
    (void)state;
    write_text("try.bash", "eval \"$(\"$CLQUANT\" --completion bash)\"\n"
                           "try() { COMP_WORDS=(clquant \"$@\") COMP_CWORD=$#; _clquant; echo \"${COMPREPLY[*]}\"; }\n"
                           "try deq; try cast --lay; try cast --layout s; try cast a.saf\n");
    assert_string_equal(run_shell("bash try.bash").out, "dequantize\n--layout\nswizzled\n\n");
}

static void a_failed_write_to_stdout_is_an_error(void **state)
{
    (void)state;
    assert_exits(1, "cannot write to standard output", "--version >/dev/full");
}

static void names_reach_the_terminal_as_text(void **state)
{
    (void)state;
    write_safetensors("a.safetensors", &(test_tensor){"a\033[2J\n%s\xC2\x9B", "F32", 1, .shape = {3}}, 1);
    assert_contains(assert_runs("cast a.safetensors -o q -s int8 --device reference").out, "\na?[2J?%s??  ");
    assert_contains(assert_runs("compare a.safetensors q --device reference --json").out, "a\\u001B[2J\\n%s\\u009B");
    assert_exits(2, "it has a?[2J?%s??\n", "cast a.safetensors -o r -s int8 -t x --device reference");
}

static void write_long_input(void)
{
    write_text("zeros.bin", "");
    assert_int_equal(truncate("zeros.bin", (off_t)4 << 30), 0);
}

static void a_signal_cancels_and_leaves_nothing(void **state)
{
    (void)state;
    write_long_input();
    const int signals[] = {SIGINT, SIGTERM};
    for (size_t i = 0; i < CLQI_COUNT(signals); i++) {
        const running_command command = start_clquant(LONG_CAST);
        for (int wait = 0; wait < 60000 && !path_exists(".out.safetensors.partial/new"); wait++)
            usleep(1000);
        kill(command.pid, signals[i]);
        const command_result result = finish_command(command);
        assert_int_equal(result.status, 1);
        assert_string_equal(result.err, "clquant: cancelled\n");
        assert_int_equal(count_entries("."), 1);
    }
}

static void a_terminal_gets_a_bar(void **state)
{
    (void)state;
    int screen = -1;
    int terminal = -1;
    char name[256];
    if (openpty(&screen, &terminal, name, NULL, NULL) != 0)
        skip();
    write_long_input();
    setenv("TERM", "xterm", 1);
    const running_command command = start_clquant(LONG_CAST " 2>%s", name);
    char shown[256] = {0};
    alarm(300);
    assert_true(read(screen, shown, sizeof shown - 1) > 0);
    alarm(0);
    kill(command.pid, SIGINT);
    finish_command(command);
    close(screen);
    close(terminal);
    assert_contains(shown, "\r[---");
    assert_contains(shown, "B/s, ");
    assert_contains(shown, " left  input");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(every_command_has_help_with_an_example),
        scratch_test(wrong_usage_exits_with_2_and_lists_what_is_valid),
        scratch_test(options_take_every_usual_form),
        scratch_test(bash_completes_commands_options_and_values),
        scratch_test(a_failed_write_to_stdout_is_an_error),
        scratch_test(names_reach_the_terminal_as_text),
        scratch_test(a_signal_cancels_and_leaves_nothing),
        scratch_test(a_terminal_gets_a_bar),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
