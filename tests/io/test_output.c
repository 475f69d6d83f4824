#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/size.h"
#include "io/output.h"
#include "support/files.h"

static const clqi_output_options forced = {.force = true};

static clq_status save(const char *path, const clqi_output_options *options, const char *text)
{
    return clqi_output_save(path, options, text, strlen(text), &test_error);
}

static clq_status save_folder(const char *path, const clqi_output_options *options, const char *name)
{
    clqi_output output;
    clq_status status = clqi_output_open_folder(path, options, &output, &test_error);
    if (status == CLQ_OK)
        status = clqi_output_add_bytes(&output, name, "new", 3, &test_error);
    if (status == CLQ_OK)
        status = clqi_output_commit(&output, &test_error);
    clqi_output_close(&output);
    return status;
}

static void a_file_is_replaced_only_with_force(void **state)
{
    (void)state;
    assert_ok(save("a/b/out", NULL, "first"));
    assert_int_equal(link("a/b/out", "hard"), 0);
    assert_fails(save("a/b/out", NULL, "2nd"), CLQ_OUTPUT_EXISTS, "--force");
    assert_string_equal(read_file("a/b/out", NULL), "first");
    assert_ok(save("a/b/out", &forced, "2nd"));
    assert_string_equal(read_file("a/b/out", NULL), "2nd");
    assert_string_equal(read_file("hard", NULL), "first");
    assert_int_equal(count_entries("a/b"), 1);
    assert_fails(save("hard/out", NULL, ""), CLQ_IO_ERROR, "Not a directory");
}

static void a_folder_is_replaced_only_if_it_is_like_an_output(void **state)
{
    (void)state;
    const clqi_output_options careful = {.force = true, .replaces_folder_with = ".bin"};
    assert_int_equal(mkdir("out", 0777), 0);
    assert_ok(save_folder("out/", NULL, "sub/old.bin"));
    assert_fails(save_folder("out", NULL, "x"), CLQ_OUTPUT_EXISTS, "--force");
    assert_ok(save_folder("out", &careful, "notes.txt"));
    assert_false(path_exists("out/sub"));
    write_text("out/sub/a.bin", "");
    write_text("out/a.bin", "");
    assert_fails(save_folder("out", &careful, "x"), CLQ_OUTPUT_EXISTS, "even --force");
    assert_string_equal(read_file("out/notes.txt", NULL), "new");
    assert_int_equal(count_entries("."), 1);
}

static void a_model_is_replaced_only_if_clquant_wrote_it(void **state)
{
    (void)state;
    const clqi_output_options model = {.force = true, .replaces_folder_with = ".safetensors"};
    static const char own[] = "{\"__metadata__\":{\"clquant.version\":\"0.1.0\"}}";
    write_raw_safetensors("models/own/a.safetensors", own, NULL, 0);
    write_text("models/own/config.json", "{}");
    write_raw_safetensors("models/own/adapter_model.safetensors", "{}", NULL, 0);
    write_raw_safetensors("lora/adapter_model.safetensors", "{}", NULL, 0);
    assert_fails(save_folder("lora", &model, "x"), CLQ_OUTPUT_EXISTS, "even --force");
    assert_ok(clqi_output_check("models", true, &model, &test_error));
    write_raw_safetensors("models/mixed/a.safetensors", own, NULL, 0);
    write_raw_safetensors("models/mixed/original.safetensors", "{}", NULL, 0);
    assert_fails(save_folder("models", &model, "x"), CLQ_OUTPUT_EXISTS, "even --force");
    assert_fails(save_folder("models/mixed", &model, "x"), CLQ_OUTPUT_EXISTS, "even --force");
    assert_ok(save_folder("models/own", &model, "x"));
    assert_fails(save_folder("new.safetensors", &model, "x"), CLQ_INVALID_ARGUMENT, "the output is a folder");
}

static void nothing_shows_until_the_commit(void **state)
{
    (void)state;
    clqi_output output;
    assert_ok(clqi_output_open_file("out", NULL, &output, &test_error));
    assert_ok(clqi_file_write(&output.file, 0, "half", 4, &test_error));
    assert_false(path_exists("out"));
    assert_fails(save("out", &forced, "rival"), CLQ_OUTPUT_EXISTS, "another run");
    assert_fails(clqi_output_check_space(&output, (uint64_t)1 << 62, &test_error), CLQ_IO_ERROR, "not enough space");
    write_text("out", "the user's");
    assert_fails(clqi_output_commit(&output, &test_error), CLQ_OUTPUT_EXISTS, "meanwhile");
    clqi_output_close(&output);
    assert_string_equal(read_file("out", NULL), "the user's");
    assert_int_equal(count_entries("."), 1);
}

static void the_input_is_never_replaced(void **state)
{
    (void)state;
    write_text("store/model/file", "input");
    write_text("links/other", "");
    assert_int_equal(symlink("../store/model/file", "links/file"), 0);
    const clqi_output_options options = {
        .force = true, .inputs = (const char *[]){NULL, "links/file"}, .input_count = 2};
    assert_fails(save("links/../store/model/file", &options, "x"), CLQ_OUTPUT_EXISTS, "replace the input");
    assert_fails(save("links/file", &options, "x"), CLQ_OUTPUT_EXISTS, "replace the input");
    const char *const folders[] = {"store/model", "store", "links/", "."};
    for (size_t i = 0; i < CLQI_COUNT(folders); i++)
        assert_fails(save_folder(folders[i], &options, "x"), CLQ_OUTPUT_EXISTS, "replace the input");
    assert_fails(save_folder(".", &forced, "x"), CLQ_OUTPUT_EXISTS, "current folder");
    assert_ok(save_folder("store/model/inside", &options, "x"));
    assert_string_equal(read_file("links/file", NULL), "input");
}

static void links_are_not_written_through(void **state)
{
    (void)state;
    write_text("real/file", "kept");
    assert_int_equal(symlink("real/file", "file") | symlink("real", "folder") | symlink("absent", "dangling") |
                         symlink("real", ".out.partial") | mkfifo("pipe", 0600),
                     0);
    assert_fails(save("file", &forced, "x"), CLQ_OUTPUT_EXISTS, "symbolic link");
    assert_fails(save("dangling", &forced, "x"), CLQ_OUTPUT_EXISTS, "symbolic link");
    assert_fails(save_folder("folder/", &forced, "x"), CLQ_OUTPUT_EXISTS, "symbolic link");
    assert_fails(save("out", &forced, "x"), CLQ_OUTPUT_EXISTS, "in the way");
    assert_fails(save("pipe", &forced, "x"), CLQ_OUTPUT_EXISTS, "not a file");
    assert_fails(save("real", &forced, "x"), CLQ_OUTPUT_EXISTS, "not a file");
    assert_string_equal(read_file("real/file", NULL), "kept");
    assert_int_equal(count_entries("real"), 1);
}

static void names_stay_inside_the_folder(void **state)
{
    (void)state;
    const char *const names[] = {"../x", "../../x", "a/../../x", "/x", "", ".", "a/", "a//b", "..\\x", "a\nb"};
    for (size_t i = 0; i < CLQI_COUNT(names); i++)
        assert_fails(save_folder("out", NULL, names[i]), CLQ_BAD_INPUT, "inside the folder");
    assert_int_equal(count_entries("."), 0);
    assert_ok(save_folder("out", NULL, "..a/.b/..."));
}

static void leftovers_are_kept_only_to_resume(void **state)
{
    (void)state;
    write_text(".out.partial/new/earlier", "");
    assert_ok(save_folder("out", &(clqi_output_options){.resume = true}, "x"));
    assert_true(path_exists("out/earlier"));
    write_text(".out.partial/new/earlier", "");
    assert_ok(save_folder("out", &forced, "x"));
    assert_false(path_exists("out/earlier"));

    /* Killed just after the rename: the journal describes nothing that is still there. */
    clqi_output output;
    write_text(".next.partial/journal", "");
    assert_ok(clqi_output_open_folder("next", &(clqi_output_options){.resume = true}, &output, &test_error));
    assert_false(path_exists(".next.partial/journal"));
    output.keep_work = true;
    clqi_output_close(&output);
    assert_true(path_exists(".next.partial/new"));
}

static void a_replacement_killed_halfway_loses_nothing(void **state)
{
    (void)state;
    write_text(".out.partial/old/file", "finished");
    write_text(".out.partial/new/file", "newer");
    assert_fails(save_folder("out", NULL, "x"), CLQ_OUTPUT_EXISTS, "--force");
    assert_string_equal(read_file("out/file", NULL), "finished");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_file_is_replaced_only_with_force),
        scratch_test(a_folder_is_replaced_only_if_it_is_like_an_output),
        scratch_test(a_model_is_replaced_only_if_clquant_wrote_it),
        scratch_test(nothing_shows_until_the_commit),
        scratch_test(the_input_is_never_replaced),
        scratch_test(links_are_not_written_through),
        scratch_test(names_stay_inside_the_folder),
        scratch_test(leftovers_are_kept_only_to_resume),
        scratch_test(a_replacement_killed_halfway_loses_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
