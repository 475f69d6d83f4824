/* Which device is taken, and what is said of a GPU that is missing. */
#include <string.h>

#include "base/size.h"
#include "jobs/kernels/advice.h"
#include "runtime/runtime.h"
#include "support/command.h"

static const clq_device_info laptop[] = {
    {CLQ_DEVICE_CPU, 0, .vendor = "GenuineIntel", .compute_units = 16},
    {CLQ_DEVICE_GPU, 1, .vendor = "Intel(R) Corporation", .compute_units = 96, .integrated = true},
    {CLQ_DEVICE_GPU, 2, .vendor = "NVIDIA Corporation", .compute_units = 20},
    {CLQ_DEVICE_GPU, 3, .vendor = "NVIDIA Corporation", .compute_units = 24},
};

static void assert_ranks(const clq_device_info *devices, size_t count, const char *text, uint64_t local_rank,
                         const char *expected)
{
    clqi_choice choice;
    clqi_text indices = {0};
    assert_ok(clqi_choose_among(devices, count, text, local_rank, &choice, &test_error));
    for (size_t i = 0; i < choice.count; i++)
        clqi_text_append(&indices, "%u", choice.indices[i]);
    assert_string_equal(indices.chars, expected);
}

static void the_strongest_gpu_comes_first(void **state)
{
    (void)state;
    assert_ranks(laptop, 1, "auto", 0, "0");
    assert_ranks(laptop, 2, "auto", 0, "10");
    assert_ranks(laptop, 3, "auto", 0, "210");
    assert_ranks(laptop, 4, "gpu", 0, "321");
    assert_ranks(laptop, 4, "cpu", 0, "0");
    assert_ranks(laptop, 4, "all", 0, "3210");
    assert_ranks(laptop, 4, "2,0,2", 0, "20");
}

/* ROCm counts a pair of a recent GPU's compute units as one, and Mesa counts both. */
static void a_makers_driver_ranks_above_mesa(void **state)
{
    (void)state;
    static const clq_device_info radeon[] = {
        {CLQ_DEVICE_GPU, 0, .platform = "Clover", .compute_units = 96},
        {CLQ_DEVICE_GPU, 1, .platform = "rusticl", .compute_units = 96},
        {CLQ_DEVICE_GPU, 2, .platform = "AMD Accelerated Parallel Processing", .compute_units = 48},
    };
    assert_ranks(radeon, 3, "auto", 0, "201");
    assert_ranks(radeon, 3, "auto", 1, "201");
}

static void the_ranks_of_a_machine_share_its_best_gpus(void **state)
{
    (void)state;
    assert_ranks(laptop, 4, "auto", 1, "2310");
    assert_ranks(laptop, 4, "gpu", 2, "321");
    assert_ranks(laptop, 4, "all", 1, "3210");
    assert_ranks(laptop, 4, "3", 1, "3");
}

static void a_wrong_name_differs_from_a_missing_device(void **state)
{
    (void)state;
    static const char *const mistyped[] = {"", "cuda", "-1", "0,", ",0", "0 1", "9,x", "1.0"};
    static const char *const missing[] = {"gpu", "1", "0,1", "4294967296", "99999999999999999999999"};
    clqi_choice choice;
    for (size_t i = 0; i < CLQI_COUNT(mistyped); i++)
        assert_fails(clqi_choose_among(laptop, 1, mistyped[i], 0, &choice, &test_error), CLQ_INVALID_ARGUMENT,
                     "auto, cpu");
    for (size_t i = 0; i < CLQI_COUNT(missing); i++)
        assert_fails(clqi_choose_among(laptop, 1, missing[i], 0, &choice, &test_error), CLQ_NO_DEVICE, "among the 1");
}

static void assert_advises(size_t count, const char *fragment)
{
    clqi_text advice = {0};
    clqi_advise(".", laptop, count, &advice);
    if (fragment)
        assert_contains(advice.chars, fragment);
    else
        assert_string_equal(advice.chars, "");
}

static void each_missing_piece_of_a_driver_is_named(void **state)
{
    (void)state;
    unsetenv("OCL_ICD_VENDORS");
    unsetenv("CUDA_VISIBLE_DEVICES");
    write_text("sys/bus/pci/devices/0000:01:00.1/vendor", "0x10de\n");
    write_text("sys/bus/pci/devices/0000:01:00.1/class", "0x040300\n");
    assert_advises(1, NULL); /* only its sound chip */
    write_text("sys/bus/pci/devices/0000:01:00.0/vendor", "0x10de\n");
    write_text("sys/bus/pci/devices/0000:01:00.0/class", "0x030200\n");
    assert_advises(1, "NVIDIA GPU, because there is no /dev/nvidiactl");
    write_text("dev/nvidiactl", "");
    assert_advises(1, "NVIDIA_DRIVER_CAPABILITIES");
    write_text("usr/lib/x86_64-linux-gnu/libnvidia-opencl.so.1", "");
    write_text("etc/OpenCL/vendors/pocl.icd", "libpocl.so.2\n");
    assert_advises(1, "echo /usr/lib/x86_64-linux-gnu/libnvidia-opencl.so.1 > /etc/OpenCL/vendors/nvidia.icd");
    write_text("etc/OpenCL/vendors/nvidia.icd", "libnvidia-opencl.so.1\n");
    assert_advises(0, "ocl-icd-libopencl1");
    assert_advises(1, "reboot");
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    assert_advises(1, "CUDA_VISIBLE_DEVICES is set");
    assert_advises(3, NULL);
}

static void a_cpu_does_not_stand_for_its_makers_gpu(void **state)
{
    (void)state;
    write_text("sys/bus/pci/devices/0000:00:02.0/vendor", "0x8086\n");
    write_text("sys/bus/pci/devices/0000:00:02.0/class", "0x030000\n");
    write_text("dev/dri/renderD128", "");
    assert_advises(1, "install intel-opencl-icd");
    assert_advises(2, NULL);
    write_text("dev/kfd", "");
    assert_advises(2, "rocm-opencl-runtime");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_strongest_gpu_comes_first),
        cmocka_unit_test(a_makers_driver_ranks_above_mesa),
        cmocka_unit_test(the_ranks_of_a_machine_share_its_best_gpus),
        cmocka_unit_test(a_wrong_name_differs_from_a_missing_device),
        scratch_test(each_missing_piece_of_a_driver_is_named),
        scratch_test(a_cpu_does_not_stand_for_its_makers_gpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
