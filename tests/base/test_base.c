#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/notify.h"
#include "base/options.h"
#include "base/random.h"
#include "base/size.h"
#include "base/tensor.h"
#include "base/utf8.h"
#include "support/check.h"

static void sizes_saturate(void **state)
{
    (void)state;
    assert_int_equal(clqi_add(UINT64_MAX - 3, 2), UINT64_MAX - 1);
    assert_int_equal(clqi_add(UINT64_MAX - 3, 5), CLQI_TOO_LARGE);
    assert_int_equal(clqi_multiply(1ULL << 32, 1ULL << 31), 1ULL << 63);
    assert_int_equal(clqi_add(clqi_multiply(1ULL << 32, 1ULL << 32), 7), CLQI_TOO_LARGE);
    assert_int_equal(clqi_divide_up(UINT64_MAX, 2), 1ULL << 63);
    assert_int_equal(clqi_round_up(33, 32), 64);
    assert_int_equal(clqi_round_up(0, 32), 0);
    assert_int_equal(clqi_round_up(UINT64_MAX - 1, 32), CLQI_TOO_LARGE);
}

/* The edges of the table of well-formed sequences in chapter 3 of the Unicode standard. */
static void utf8_is_decoded_strictly(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        uint32_t point;
    } valid[] = {{"\x7F", 0x7F},
                 {"\xC2\x80", 0x80},
                 {"\xDF\xBF", 0x7FF},
                 {"\xE0\xA0\x80", 0x800},
                 {"\xED\x9F\xBF", 0xD7FF},
                 {"\xEE\x80\x80", 0xE000},
                 {"\xF0\x90\x80\x80", 0x10000},
                 {"\xF4\x8F\xBF\xBF", 0x10FFFF}};
    static const char *const invalid[] = {"\x80",
                                          "\xC1\xBF",
                                          "\xC2",
                                          "\xE0\x9F\xBF",
                                          "\xED\xA0\x80",
                                          "\xED\xBF\xBF",
                                          "\xE1\x80z",
                                          "\xF0\x8F\xBF\xBF",
                                          "\xF4\x90\x80\x80",
                                          "\xF8\x90\x80\x80",
                                          "ok\xFF"};
    for (size_t i = 0; i < CLQI_COUNT(valid); i++) {
        uint32_t point = 0;
        assert_int_equal(clqi_utf8_decode(valid[i].text, &point), strlen(valid[i].text));
        assert_int_equal(point, valid[i].point);
    }
    for (size_t i = 0; i < CLQI_COUNT(invalid); i++)
        assert_false(clqi_is_utf8(invalid[i]));
}

static void only_printable_text_survives(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"caf\xC3\xA9 \xE2\x82\xAC \xF0\x9F\x98\x80", "caf\xC3\xA9 \xE2\x82\xAC \xF0\x9F\x98\x80"},
        {"a\x1B[2J\n\x7F", "a?[2J??"},
        {"\xC2\x9B", "??"},           /* the one-character escape */
        {"\xC0\xAF", "??"},           /* overlong */
        {"\xED\xA0\x80", "???"},      /* a surrogate */
        {"\xF4\x90\x80\x80", "????"}, /* past the last code point */
        {"\xE2\x80\xA8", "???"},      /* a line separator */
        {"end\xE2\x82", "end??"},
    };
    for (size_t i = 0; i < CLQI_COUNT(cases); i++) {
        clqi_text text = {0};
        clqi_text_append(&text, "%s", cases[i][0]);
        clq_make_printable(text.chars);
        assert_string_equal(text.chars, cases[i][1]);
    }
}

static void a_long_message_keeps_its_start_and_its_cause(void **state)
{
    (void)state;
    clq_error error;
    assert_int_equal(CLQI_FAIL(&error, CLQ_BAD_INPUT, "the %s", "cause"), CLQ_BAD_INPUT);
    clqi_error_prefix(&error, "tensor");
    assert_string_equal(error.message, "tensor: the cause");
    clqi_error_prefix(&error, "start%03000d", 0);
    assert_int_equal(error.status, CLQ_BAD_INPUT);
    assert_memory_equal(error.message, "start000", 8);
    assert_non_null(strstr(error.message, "0...0"));
    assert_string_equal(strchr(error.message, ':'), ": tensor: the cause");
}

static void text_is_cut_off_and_names_are_listed(void **state)
{
    (void)state;
    clqi_text text = {0};
    clqi_text_append_position(&text, (uint64_t[]){2, 3, 4}, 3, 23);
    assert_string_equal(text.chars, "[1, 2, 3]");
    clqi_text_append(&text, "%02000d", 0);
    clqi_text_append(&text, "more");
    assert_int_equal(strlen(text.chars), sizeof text.chars - 1);
    assert_int_equal(text.length, sizeof text.chars - 1);

    clq_dtype dtype;
    assert_ok(clq_dtype_parse("BF16", &dtype, &test_error));
    assert_int_equal(dtype, CLQ_BF16);
    assert_fails(clq_dtype_parse("f64", &dtype, &test_error), CLQ_INVALID_ARGUMENT, "choose from f32, f16, bf16");
}

static void options_of_other_sizes_are_read(void **state)
{
    (void)state;
    size_t ours[3];
    assert_ok(clqi_options_read((size_t[]){2 * sizeof(size_t), 7, 99}, ours, sizeof ours, &test_error));
    assert_memory_equal(ours, ((size_t[]){sizeof ours, 7, 0}), sizeof ours);
    assert_ok(clqi_options_read((size_t[]){4 * sizeof(size_t), 7, 8, 0}, ours, sizeof ours, &test_error));
    assert_memory_equal(ours, ((size_t[]){sizeof ours, 7, 8}), sizeof ours);
    assert_ok(clqi_options_read(NULL, ours, sizeof ours, &test_error));
    assert_memory_equal(ours, ((size_t[]){sizeof ours, 0, 0}), sizeof ours);
    assert_fails(clqi_options_read((size_t[]){4 * sizeof(size_t), 7, 8, 1}, ours, sizeof ours, &test_error),
                 CLQ_UNSUPPORTED, "does not have");
    assert_fails(clqi_options_read((size_t[]){0, 7, 8}, ours, sizeof ours, &test_error), CLQ_INVALID_ARGUMENT,
                 "sizeof");
}

static void bad_tensors_are_refused(void **state)
{
    (void)state;
    float values[6];
    const struct {
        clq_tensor tensor;
        const char *fragment;
    } cases[] = {
        {{CLQ_F32, 9, .data = values}, "rank 9"},
        {{CLQ_F32, 3, {1ULL << 40, 1ULL << 40, 0}, .data = values}, "overflows"},
        {{CLQ_DTYPE_DEFAULT, 1, {6}, .data = values}, "no dtype"},
        {{CLQ_F32, 1, {6}, .data = NULL}, "no memory"},
        {{CLQ_F32, 1, {1}, .data = (char *)values + 2}, "aligned to 4"},
        {{CLQ_F32, 2, {2, 3}, {1, 2}, .data = values}, "dense"},
        {{CLQ_I32, 1, {6}, .data = values}, "is i32"},
    };
    for (size_t i = 0; i < CLQI_COUNT(cases); i++)
        assert_fails(clqi_tensor_check_floats(&cases[i].tensor, "it", &test_error), CLQ_INVALID_ARGUMENT,
                     cases[i].fragment);
    const clq_tensor odd_unit_stride = {CLQ_F32, 3, {2, 1, 3}, {3, 77, 1}, .data = values};
    assert_ok(clqi_tensor_check_floats(&odd_unit_stride, "it", &test_error));
    assert_int_equal(clq_tensor_bytes(&odd_unit_stride), 24);
    assert_ok(clqi_tensor_check_floats(&(clq_tensor){CLQ_F16, 2, {0, 3}, .data = NULL}, "it", &test_error));
}

static void random_numbers_are_splitmix64(void **state)
{
    (void)state;
    uint64_t seed = 0;
    assert_int_equal(clqi_random(&seed), 0xE220A8397B1DCDAFU);
    assert_int_equal(clqi_random(&seed), 0x6E789E6AA1B965F4U);
    double sum = 0;
    double squares = 0;
    for (int i = 0; i < 100000; i++) {
        const double value = clqi_random_normal(&seed);
        sum += value;
        squares += value * value;
    }
    assert_true(fabs(sum / 100000) < 0.02 && fabs(squares / 100000 - 1) < 0.02);
}

static void memory_is_aligned(void **state)
{
    (void)state;
    void *empty = clqi_allocate(0);
    void *large = clqi_allocate(3 << 20);
    assert_true(empty && (uintptr_t)empty % 128 == 0);
    assert_true(large && (uintptr_t)large % (2 << 20) == 0);
    free(empty);
    free(large);
    assert_null(clqi_allocate(CLQI_TOO_LARGE));
}

static bool stop_at_two(void *user, const clq_progress *progress)
{
    clqi_text_append(user, "%s", progress->item);
    return progress->done < 2;
}

static void progress_can_cancel(void **state)
{
    (void)state;
    clqi_text seen = {0};
    const clqi_notifier notifier = {.on_progress = stop_at_two, .user = &seen};
    assert_ok(clqi_report_progress(&notifier, "a\n", 1, 3, &test_error));
    assert_fails(clqi_report_progress(&notifier, "b", 2, 3, &test_error), CLQ_CANCELLED, "cancelled");
    assert_string_equal(seen.chars, "a?b");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_saturate),
        cmocka_unit_test(utf8_is_decoded_strictly),
        cmocka_unit_test(only_printable_text_survives),
        cmocka_unit_test(a_long_message_keeps_its_start_and_its_cause),
        cmocka_unit_test(text_is_cut_off_and_names_are_listed),
        cmocka_unit_test(options_of_other_sizes_are_read),
        cmocka_unit_test(bad_tensors_are_refused),
        cmocka_unit_test(random_numbers_are_splitmix64),
        cmocka_unit_test(memory_is_aligned),
        cmocka_unit_test(progress_can_cancel),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
