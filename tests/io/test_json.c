#include <string.h>

#include "io/json.h"
#include "io/limits.h"
#include "io/writer.h"
#include "support/files.h"

static const char *rewritten(const char *text, int indent)
{
    json_t *value = NULL;
    char *result = NULL;
    assert_ok(clqi_json_parse(text, strlen(text), &value, &test_error));
    assert_ok(clqi_json_format(value, indent, &result, NULL, &test_error));
    json_decref(value);
    return free_after_test(result);
}

static clq_status parse(const char *text)
{
    json_t *value = NULL;
    const clq_status status = clqi_json_parse(text, strlen(text), &value, &test_error);
    json_decref(value);
    return status;
}

static void what_python_writes_survives(void **state)
{
    (void)state;
    static const char config[] =
        "{\n  \"z\": NaN,\n  \"limit\": [\n    -Infinity,\n    Infinity,\n    1e999\n  ],\n"
        "  \"model_max_length\": 1000000000000000019884624838656,\n  \"eps\": 1e-05,\n"
        "  \"theta\": 10000.0,\n  \"sum\": 0.30000000000000004,\n  \"NaN\": \"NaN \\\\u0000\",\n"
        "  \"least\": -9223372036854775808,\n  \"empty\": {},\n  \"none\": null\n}\n";
    assert_string_equal(rewritten(config, 2), config);
    assert_string_equal(rewritten("\xEF\xBB\xBF{ \"a\":1,\r\n\"b\": \"\\u00e9\\t\\u0001\", \"a\": [true] }", 0),
                        "{\"a\":[true],\"b\":\"\xC3\xA9\\t\\u0001\"}");
}

static void a_literal_is_neither_text_nor_number(void **state)
{
    (void)state;
    json_t *value = NULL;
    uint64_t number = 0;
    assert_ok(clqi_json_parse("[NaN,\"NaN\",-1,7]", 16, &value, &test_error));
    assert_string_equal(clqi_json_literal(json_array_get(value, 0)), "NaN");
    assert_null(clqi_json_literal(json_array_get(value, 1)));
    assert_false(clqi_json_get_unsigned(json_array_get(value, 0), &number));
    assert_false(clqi_json_get_unsigned(json_array_get(value, 2), &number));
    assert_true(clqi_json_get_unsigned(json_array_get(value, 3), &number));
    assert_int_equal(number, 7);
    json_decref(value);
    assert_fails(clqi_json_parse_strict("[NaN]", 5, &value, &test_error), CLQ_BAD_INPUT, "invalid JSON");
}

static void bad_text_is_refused(void **state)
{
    (void)state;
    assert_fails(parse("{\n\"a\": 1,\n}"), CLQ_BAD_INPUT, "line 3");
    assert_fails(parse(""), CLQ_BAD_INPUT, "invalid JSON");
    assert_fails(parse("{}, {}"), CLQ_BAD_INPUT, "invalid JSON");
    assert_fails(parse("7"), CLQ_BAD_INPUT, "invalid JSON");
    assert_fails(parse("[NaNa]"), CLQ_BAD_INPUT, "invalid JSON");
    assert_fails(parse("[1e999x]"), CLQ_BAD_INPUT, "invalid JSON");
    assert_fails(parse("{NaN: 1}"), CLQ_BAD_INPUT, "invalid JSON");
    assert_fails(parse("[\"\\u0000NaN\", NaN]"), CLQ_BAD_INPUT, "zero character");

    json_t *value = NULL;
    write_file("wide.json", "\xFF\xFE{\0}\0", 6);
    assert_fails(clqi_json_load("wide.json", &value, &test_error), CLQ_BAD_INPUT, "wide.json: it is UTF-16");
    write_text("list.json", "[]");
    assert_fails(clqi_json_load("list.json", &value, &test_error), CLQ_BAD_INPUT,
                 "list.json: the JSON is not an object");
    assert_fails(clqi_json_load("absent.json", &value, &test_error), CLQ_IO_ERROR, "absent.json: cannot open");
}

static void depth_is_limited(void **state)
{
    (void)state;
    char text[2 * CLQI_MAX_JSON_DEPTH + 3] = {0};
    memset(text, '[', CLQI_MAX_JSON_DEPTH + 1);
    memset(text + CLQI_MAX_JSON_DEPTH + 1, ']', CLQI_MAX_JSON_DEPTH + 1);
    assert_fails(parse(text), CLQ_BAD_INPUT, "limit of 64 levels");
    text[sizeof text - 2] = '\0';
    assert_ok(parse(text + 1));
}

static size_t allocations_left;

static void *fail_once(size_t bytes)
{
    return allocations_left-- ? malloc(bytes) : NULL;
}

static void a_failed_allocation_never_changes_a_value(void **state)
{
    (void)state;
    static const char text[] =
        "{\"fourteen_chars\":1234567890123456,\"model.layers.0.self_attn.q_proj.weight_scale_inv\":[]}";
    for (size_t failing = 0, has_failed = 1; has_failed; failing++) {
        json_t *value = NULL;
        char *again = NULL;
        allocations_left = failing;
        json_set_alloc_funcs(fail_once, free);
        const clq_status status = clqi_json_parse(text, strlen(text), &value, &test_error);
        json_set_alloc_funcs(malloc, free);
        has_failed = allocations_left > failing;
        if (status != CLQ_OK) {
            assert_true(has_failed && status == CLQ_OUT_OF_MEMORY);
            continue;
        }
        assert_ok(clqi_json_format(value, 0, &again, NULL, &test_error));
        assert_string_equal(free_after_test(again), text);
        json_decref(value);
    }
}

static void names_stay_text_in_xml(void **state)
{
    (void)state;
    clqi_writer writer = {0};
    char *text = NULL;
    clqi_write_text(&writer, "<t>\n");
    clqi_write_xml_text(&writer, "</t><script a='1' b=\"2\">&\033[2J\xFF\xC3\xA9");
    clqi_write_format(&writer, "%600s", "!");
    assert_ok(clqi_writer_finish(&writer, &text, NULL, &test_error));
    static const char expected[] = "<t>\n&lt;/t&gt;&lt;script a=&apos;1&apos; b=&quot;2&quot;&gt;&amp;?[2J?\xC3\xA9";
    assert_memory_equal(text, expected, strlen(expected));
    assert_int_equal(strlen(text), strlen(expected) + 600);
    free(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(what_python_writes_survives), scratch_test(a_literal_is_neither_text_nor_number),
        scratch_test(bad_text_is_refused),         scratch_test(depth_is_limited),
        scratch_test(names_stay_text_in_xml),      scratch_test(a_failed_allocation_never_changes_a_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
