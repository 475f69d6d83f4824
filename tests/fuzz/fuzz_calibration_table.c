/* A calibration table. What loads must be written, or refused, in every format, and load again as JSON. */
#include "fuzz/support.h"

void fuzz_prepare(void)
{
    fuzz_seed_text("{\"version\":1,\"tensors\":{\"onnx::Add_7\":{\"method\":\"kl\",\"bits\":8,\"symmetric\":true,"
                   "\"scale\":0.5,\"zero_point\":0,\"low\":-63.5,\"high\":63.5,\"min\":-3,\"max\":70,\"count\":9,"
                   "\"clipped_fraction\":0.125,\"sqnr_db\":null}}}");
}

bool fuzz_one(const char *text, size_t bytes)
{
    clq_calibration *table = NULL;
    clq_calibration *again = NULL;
    const char *written = NULL;
    write_file("table.json", text, bytes);
    if (!succeeds(clq_calibration_load("table.json", &table, &test_error)))
        return false;
    succeeds(clq_calibration_text(table, CLQ_TABLE_OPTIONS(.format = CLQ_TABLE_TENSORRT), &written, &test_error));
    succeeds(clq_calibration_text(table, CLQ_TABLE_OPTIONS(.format = CLQ_TABLE_ONNXRUNTIME), &written, &test_error));
    require(succeeds(clq_calibration_text(table, NULL, &written, &test_error)));
    write_text("table.json", written);
    require(succeeds(clq_calibration_load("table.json", &again, &test_error)));
    clq_calibration_destroy(again);
    clq_calibration_destroy(table);
    return true;
}
