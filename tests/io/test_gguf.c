#include <math.h>
#include <stdio.h>
#include <string.h>

#include "io/imatrix.h"
#include "io/sentencepiece.h"
#include "support/gguf.h"

static clq_status try_file(const test_bytes *file)
{
    clqi_gguf gguf;
    write_file("x.gguf", file->data, file->length);
    const clq_status status = clqi_gguf_open("x.gguf", &gguf, &test_error);
    clqi_gguf_free(&gguf);
    return status;
}

/* The file with the bytes that follow `text`, after `skipped` more, set to `value`. */
static test_bytes changed(test_bytes file, const char *text, size_t skipped, uint64_t value, size_t bytes)
{
    char *found = memmem(file.data, file.length, text, strlen(text));
    assert_non_null(found);
    memcpy(found + strlen(text) + skipped, &value, bytes);
    return file;
}

static void a_header_is_read_and_written_back_unchanged(void **state)
{
    (void)state;
    const test_bytes file = small_gguf();
    clqi_gguf gguf;
    write_file("x.gguf", file.data, file.length);
    assert_ok(clqi_gguf_open("x.gguf", &gguf, &test_error));
    uint64_t number = 0;
    assert_string_equal(clqi_gguf_get_string(&gguf.keys, "general.architecture"), "llama");
    assert_true(clqi_gguf_get_unsigned(&gguf.keys, "llama.block_count", &number) && number == 7);
    assert_false(clqi_gguf_get_unsigned(&gguf.keys, "below", &number));
    assert_false(clqi_gguf_get_unsigned(&gguf.keys, "words", &number));
    assert_null(clqi_gguf_get_string(&gguf.keys, "llama.block_count"));
    const clqi_gguf_tensor *a = clqi_gguf_find(&gguf, "a"), *b = clqi_gguf_find(&gguf, "b");
    assert_true(a->shape[0] == 2 && a->shape[1] == 3 && a->row_bytes == 12 && a->offset == file.length - 66);
    assert_true(strcmp(b->type->name, "Q8_0") == 0 && b->row_bytes == 34 && b->offset == file.length - 34);

    clqi_gguf_plan plan;
    assert_ok(clqi_gguf_plan_file(&gguf, 0, 1, &plan, &test_error));
    assert_memory_equal(plan.header, file.data, plan.header_bytes);
    assert_int_equal(plan.file_bytes, file.length + 30);
    free(plan.header);
    clqi_gguf_free(&gguf);
}

static void every_truncation_is_refused_as_one(void **state)
{
    (void)state;
    for (test_bytes file = small_gguf(); file.length-- > 0;) {
        assert_fails(try_file(&file), CLQ_BAD_INPUT, "truncated");
        assert_non_null(strstr(test_error.message, "x.gguf"));
    }
}

static void damage_is_named(void **state)
{
    (void)state;
    const struct {
        const char *after;
        size_t skipped;
        uint64_t value;
        size_t bytes;
        clq_status status;
        const char *message;
    } cases[] = {
        {"GGU", 0, 'X', 1, CLQ_BAD_INPUT, "not a GGUF file"},
        {"GGUF", 0, 1, 4, CLQ_UNSUPPORTED, "version is 1"},
        {"GGUF", 0, 0x03000000, 4, CLQ_UNSUPPORTED, "big-endian"},
        {"GGUF", 4, UINT64_MAX, 8, CLQ_BAD_INPUT, "claims 18446744073709551615 tensors"},
        {"GGUF", 12, 1ULL << 40, 8, CLQ_BAD_INPUT, "claims 1099511627776 keys"},
        {"words", 0, 13, 4, CLQ_BAD_INPUT, "key 'words': its type 13 is unknown"},
        {"words", 4, 9, 4, CLQ_BAD_INPUT, "array of arrays"},
        {"words", 8, 1ULL << 61, 8, CLQ_BAD_INPUT, "cannot hold 2305843009213693952 elements"},
        {"words", 16, UINT64_MAX, 8, CLQ_BAD_INPUT, "key 'words': the file is truncated"},
        {"a\2", 3, 1ULL << 62, 8, CLQ_BAD_INPUT, "tensor 'a' is past the limit"},
        {"a\2", 19, 4, 4, CLQ_UNSUPPORTED, "tensor 'a' has the unknown type 4"},
        {"a\2", 39, 'a', 1, CLQ_BAD_INPUT, "two tensors are named 'a'"},
        {"a\2", 40, 5, 4, CLQ_BAD_INPUT, "tensor 'b' has rank 5"},
        {"b\2", 3, 33, 8, CLQ_BAD_INPUT, "rows of 33, but Q8_0 has blocks of 32"},
        {"b\2", 23, 0, 8, CLQ_BAD_INPUT, "tensor 'b' overlaps the one before it, 'a'"},
        {"b\2", 23, UINT64_MAX, 8, CLQ_BAD_INPUT, "but belongs at 32"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const test_bytes file = changed(small_gguf(), cases[i].after, cases[i].skipped, cases[i].value, cases[i].bytes);
        assert_fails(try_file(&file), cases[i].status, cases[i].message);
    }
}

static void write_part(const char *path, uint64_t number, uint64_t tensor_count, const char *tensor)
{
    test_bytes file = {0};
    put_gguf_start(&file, tensor != NULL, 3);
    put_gguf_key(&file, "split.no", 2);
    put_number(&file, number, 2);
    put_gguf_key(&file, "split.count", 2);
    put_number(&file, 3, 2);
    put_gguf_key(&file, "split.tensors.count", 5);
    put_number(&file, tensor_count, 4);
    if (tensor)
        put_gguf_matrix(&file, tensor, 1, 1, 0, 0);
    put_padding(&file);
    put_number(&file, 0, 4);
    write_file(path, file.data, file.length);
}

static clq_status count_tensors(const char *path, size_t *count)
{
    clqi_gguf gguf;
    const clq_status status = clqi_gguf_open(path, &gguf, &test_error);
    *count = gguf.count;
    clqi_gguf_free(&gguf);
    return status;
}

static void a_split_model_is_read_from_any_part(void **state)
{
    (void)state;
    size_t count = 0;
    write_part("m-00001-of-00003.gguf", 0, 2, NULL);
    write_part("m-00002-of-00003.gguf", 1, 2, "a");
    assert_fails(count_tensors("m-00001-of-00003.gguf", &count), CLQ_BAD_INPUT,
                 "m-00003-of-00003.gguf: this part of the model is missing");
    write_part("m-00003-of-00003.gguf", 2, 5, "b");
    assert_fails(count_tensors("m-00001-of-00003.gguf", &count), CLQ_BAD_INPUT, "of another model");
    write_part("m-00003-of-00003.gguf", 2, 2, NULL);
    assert_fails(count_tensors("m-00001-of-00003.gguf", &count), CLQ_BAD_INPUT, "hold 1 tensors, but should hold 2");
    write_part("m-00003-of-00003.gguf", 2, 2, "b");
    assert_ok(count_tensors("m-00002-of-00003.gguf", &count));
    assert_int_equal(count, 2);
    assert_int_equal(rename("m-00001-of-00003.gguf", "m.gguf"), 0);
    assert_fails(count_tensors("m.gguf", &count), CLQ_BAD_INPUT, "its name must end with -00001-of-00003.gguf");
}

static clq_status try_imatrix(test_bytes file)
{
    clqi_imatrix imatrix;
    const clq_status status = clqi_imatrix_parse(file.data, file.length, &imatrix, &test_error);
    clqi_imatrix_free(&imatrix);
    return status;
}

static void both_imatrix_formats_give_the_means(void **state)
{
    (void)state;
    const test_bytes files[] = {small_imatrix(), small_legacy_imatrix()};
    for (int is_legacy = 0; is_legacy < 2; is_legacy++) {
        clqi_imatrix imatrix, again;
        char *written = NULL;
        size_t bytes = 0;
        assert_ok(clqi_imatrix_parse(files[is_legacy].data, files[is_legacy].length, &imatrix, &test_error));
        assert_ok(clqi_imatrix_format(&imatrix, is_legacy, &written, &bytes, &test_error));
        assert_ok(clqi_imatrix_parse(written, bytes, &again, &test_error));
        const clqi_imatrix_entry *entry = clqi_imatrix_find(&again, "w.weight");
        assert_true(entry->columns == 3 && entry->experts == (is_legacy ? 1 : 2));
        assert_memory_equal(entry->mean_squares, ((const float[]){1, 2, 3, 0, 0, 0}), entry->experts * 12);
        assert_string_equal(again.dataset.chars, is_legacy ? "text" : "");
        free(written);
        clqi_imatrix_free(&imatrix);
        clqi_imatrix_free(&again);
    }
}

static void bad_importances_are_named(void **state)
{
    (void)state;
    const test_bytes legacy = small_legacy_imatrix();
    assert_fails(try_imatrix(changed(legacy, "w.weight", 12, 0x7FC00000, 4)), CLQ_NOT_FINITE,
                 "entry 'w.weight': importance 1 is nan");
    assert_fails(try_imatrix(changed(legacy, "w.weight", 8, 0xBF800000, 4)), CLQ_BAD_INPUT, "importance 0 is -1");
    assert_fails(try_imatrix(changed(legacy, "w.weight", 4, INT32_MAX, 4)), CLQ_BAD_INPUT, "truncated within entry");
    assert_fails(try_imatrix(changed(small_imatrix(), "w.weight.count", 0, 'z', 1)), CLQ_BAD_INPUT,
                 "but not 'w.weight.counts'");
    assert_fails(try_imatrix(small_gguf()), CLQ_BAD_INPUT, "holds no importances");
    assert_fails(try_imatrix((test_bytes){"some text", 9}), CLQ_BAD_INPUT, "no importance matrix");
    assert_fails(try_imatrix((test_bytes){0}), CLQ_BAD_INPUT, "holds no importances");
}

static void sentencepiece_gives_pieces_and_settings(void **state)
{
    (void)state;
    const test_bytes file = small_sentencepiece();
    clqi_sentencepiece model;
    assert_ok(clqi_sentencepiece_parse(file.data, file.length, &model, &test_error));
    assert_true(model.count == 3 && model.is_bpe && !model.adds_space_prefix && !model.normalizes);
    assert_true(model.pieces[0].type == CLQI_TOKEN_UNKNOWN && model.pieces[2].type == CLQI_TOKEN_BYTE);
    assert_true(model.pieces[1].type == CLQI_TOKEN_NORMAL && model.pieces[1].score == -1.5F);
    assert_true(model.pieces[1].length == 1 && model.pieces[1].text[0] == 'a');
    free(model.pieces);
    assert_fails(clqi_sentencepiece_parse(file.data, file.length - 1, &model, &test_error), CLQ_BAD_INPUT, "truncated");
    assert_fails(clqi_sentencepiece_parse("IQ== 0\nIg== 1\n", 14, &model, &test_error), CLQ_BAD_INPUT,
                 "not a SentencePiece model");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_header_is_read_and_written_back_unchanged),
        scratch_test(every_truncation_is_refused_as_one),
        scratch_test(damage_is_named),
        scratch_test(a_split_model_is_read_from_any_part),
        cmocka_unit_test(both_imatrix_formats_give_the_means),
        cmocka_unit_test(bad_importances_are_named),
        cmocka_unit_test(sentencepiece_gives_pieces_and_settings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
