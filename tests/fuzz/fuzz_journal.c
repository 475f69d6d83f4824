/* What an interrupted job left: its identity, then its journal. Resuming from any must give the unbroken run's bytes,
 * since every tile is already written. */
#include <string.h>

#include "base/size.h"
#include "fuzz/support.h"
#include "io/path.h"

#define WORK ".out.partial/"

static const char *staged;
static size_t staged_bytes;
static size_t identity_bytes;

static clq_status quantize(clq_context *context, const char *output)
{
    return clq_quantize_checkpoint(context, "model", output,
                                   CLQ_CHECKPOINT_OPTIONS(.scheme = "mxfp8", .force = true, .tile_bytes = 256), NULL,
                                   &test_error);
}

static bool stop_at_the_end(void *user, const clq_progress *progress)
{
    (void)user;
    return progress->done < progress->total;
}

void fuzz_prepare(void)
{
    const test_tensor tensors[] = {{"h.0.a.weight", "BF16", 2, .shape = {16, 32}},
                                   {"norm.weight", "F32", 1, .shape = {32}}};
    write_safetensors("model/model.safetensors", tensors, CLQI_COUNT(tensors));
    write_text("model/config.json", "{}");
    assert_ok(quantize(fuzz_context(), "unbroken"));
    clq_context *stopping = NULL;
    assert_ok(clq_context_create(CLQ_CONTEXT_OPTIONS(.device = "reference", .on_progress = stop_at_the_end), &stopping,
                                 &test_error));
    assert_fails(quantize(stopping, "out"), CLQ_CANCELLED, "");
    clq_context_destroy(stopping);

    size_t journal_bytes = 0;
    const char *identity = read_file(WORK "job", &identity_bytes);
    const char *journal = read_file(WORK "journal-0", &journal_bytes);
    staged = read_file(WORK "new/model.safetensors", &staged_bytes);
    char *seed = free_after_test(malloc(identity_bytes + journal_bytes));
    memcpy(seed, identity, identity_bytes);
    memcpy(seed + identity_bytes, journal, journal_bytes);
    fuzz_seed(seed, identity_bytes + journal_bytes);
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
