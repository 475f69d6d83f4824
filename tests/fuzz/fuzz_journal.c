/* The input is what an interrupted job left: its identity, then its journal. Only the first of two matrices is staged,
 * so a journal that is believed when it claims the second gives other bytes than an unbroken run. */
#include <string.h>

#include "base/size.h"
#include "fuzz/support.h"
#include "io/path.h"

#define WORK ".out.partial/"

enum {
    RECORD_BYTES = 136, /* A record of the journal starts with its tensor's index. */
    MATRIX_BYTES = 16 * 32 * 2,
};

static char *staged;
static size_t staged_bytes;
static size_t identity_bytes;
static uint64_t resumed_bytes;

static clq_status quantize(clq_context *context, const char *output)
{
    const clq_checkpoint_options *options = CLQ_CHECKPOINT_OPTIONS(.scheme = "mxfp8", .force = true, .tile_bytes = 256);
    clq_checkpoint_report *report = NULL;
    const clq_status status = clq_quantize_checkpoint(context, "model", output, options, &report, &test_error);
    resumed_bytes = report ? clq_checkpoint_report_summary(report, 0)->resumed_bytes : 0;
    clq_checkpoint_report_destroy(report);
    return status;
}

static bool stop_at_the_end(void *user, const clq_progress *progress)
{
    (void)user;
    return progress->done < progress->total;
}

static void unstage(const char *name)
{
    const test_tensor tensor = read_tensor("unbroken/model.safetensors", name);
    char *data = memmem(staged, staged_bytes, tensor.data, tensor.bytes);
    require(data);
    memset(data, 0, tensor.bytes);
}

static void seed_with_the_first_matrix(void)
{
    size_t journal_bytes = 0;
    const char *identity = read_file(WORK "job", &identity_bytes);
    const char *journal = read_file(WORK "journal-0", &journal_bytes);
    char *seed = free_after_test(malloc(identity_bytes + journal_bytes));
    memcpy(seed, identity, identity_bytes);
    size_t bytes = identity_bytes;
    for (const char *record = journal; record < journal + journal_bytes; record += RECORD_BYTES) {
        if (record[0] == 0) {
            memcpy(seed + bytes, record, RECORD_BYTES);
            bytes += RECORD_BYTES;
        }
    }
    fuzz_seed(seed, bytes);
    require(resumed_bytes == MATRIX_BYTES);

    /* This record now claims the second matrix, and only its checksum gives it away. */
    seed[bytes - RECORD_BYTES] = 1;
    fuzz_seed(seed, bytes);
}

void fuzz_prepare(void)
{
    const test_tensor tensors[] = {{"h.0.a.weight", "BF16", 2, .shape = {16, 32}},
                                   {"h.0.b.weight", "BF16", 2, .shape = {16, 32}},
                                   {"norm.weight", "F32", 1, .shape = {32}}};
    write_safetensors("model/model.safetensors", tensors, CLQI_COUNT(tensors));
    write_text("model/config.json", "{}");
    assert_ok(quantize(fuzz_context(), "unbroken"));
    clq_context *stopping = NULL;
    assert_ok(clq_context_create(CLQ_CONTEXT_OPTIONS(.device = "reference", .on_progress = stop_at_the_end), &stopping,
                                 &test_error));
    assert_fails(quantize(stopping, "out"), CLQ_CANCELLED, "");
    clq_context_destroy(stopping);

    staged = read_file(WORK "new/model.safetensors", &staged_bytes);
    unstage("h.0.b.weight");
    unstage("h.0.b.weight_scale");
    seed_with_the_first_matrix();
}

bool fuzz_one(const char *text, size_t bytes)
{
    const size_t split = clqi_min(bytes, identity_bytes);
    assert_ok(clqi_path_remove(WORK, &test_error));
    write_file(WORK "new/model.safetensors", staged, staged_bytes);
    write_file(WORK "job", text, split);
    write_file(WORK "journal-0", text + split, bytes - split);
    require(succeeds(quantize(fuzz_context(), "out")));
    assert_same_file("out/model.safetensors", "unbroken/model.safetensors");
    return true;
}
