/* Asking a device what it is. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/size.h"
#include "runtime/opencl_api.h"

enum {
    COMPUTE_CAPABILITY_MAJOR_NV = 0x4000,
    COMPUTE_CAPABILITY_MINOR_NV = 0x4001,
    AMD_VENDOR_ID = 0x1002,
    LONGEST_STRING = 32768,
};

/* A run of questions that remembers the first failure. */
typedef struct inquiry {
    const clqi_opencl *cl;
    cl_device_id id;
    cl_int code;
} inquiry;

static void ask(inquiry *device, cl_device_info what, void *answer, size_t bytes)
{
    if (device->code == CL_SUCCESS)
        device->code = device->cl->GetDeviceInfo(device->id, what, bytes, answer, NULL);
}

/* clquant runs on little-endian hosts only, so a narrower answer fills the low bytes. */
static uint64_t ask_number(inquiry *device, cl_device_info what, size_t bytes)
{
    uint64_t answer = 0;
    ask(device, what, &answer, bytes);
    return answer;
}

static void keep_text(char *kept, size_t capacity, const char *answer)
{
    const size_t length = clqi_min(strlen(answer), capacity - 1);
    memcpy(kept, answer, length);
    kept[length] = '\0';
    clq_make_printable(kept);
}

static void ask_text(inquiry *device, cl_device_info what, char *kept, size_t capacity)
{
    char answer[LONGEST_STRING] = "";
    ask(device, what, answer, sizeof answer - 1);
    keep_text(kept, capacity, answer);
}

static void ask_platform_name(inquiry *device, clq_device_info *info)
{
    cl_platform_id platform = NULL;
    char answer[1024] = "";
    ask(device, CL_DEVICE_PLATFORM, &platform, sizeof(cl_platform_id));
    if (device->code == CL_SUCCESS)
        device->code = device->cl->GetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof answer - 1, answer, NULL);
    keep_text(info->platform, sizeof info->platform, answer);
}

static void find_x86_features(clqi_traits *traits)
{
#ifdef __x86_64__
    /* These variables make PoCL compile for an older processor than this one. */
    const char *library = getenv("POCL_KERNELLIB_NAME");
    const bool allows_avx512 = !library || strcmp(library, "avx512") == 0;
    const bool allows_avx2 = allows_avx512 || strcmp(library, "avx2") == 0;
    traits->avx2 = allows_avx2 && __builtin_cpu_supports("avx2");
    traits->avx512 = allows_avx512 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                     __builtin_cpu_supports("avx512vl");
    traits->avx512_vnni = traits->avx512 && __builtin_cpu_supports("avx512vnni");
#else
    (void)traits;
#endif
}

static clq_device_kind kind_of(cl_device_type type)
{
    return type & CL_DEVICE_TYPE_GPU   ? CLQ_DEVICE_GPU
           : type & CL_DEVICE_TYPE_CPU ? CLQ_DEVICE_CPU
                                       : CLQ_DEVICE_ACCELERATOR;
}

clq_status clqi_check_usable(const clqi_opencl *cl, cl_device_id id, clq_error *error)
{
    inquiry device = {cl, id, CL_SUCCESS};
    char language[128];
    ask_text(&device, CL_DEVICE_OPENCL_C_VERSION, language, sizeof language);
    const bool is_available = ask_number(&device, CL_DEVICE_AVAILABLE, sizeof(cl_bool));
    CLQI_TRY(clqi_opencl_status(device.code, "clGetDeviceInfo", error));
    if (strncmp(language, "OpenCL C 1.0", 12) == 0 || strncmp(language, "OpenCL C 1.1", 12) == 0)
        return CLQI_FAIL(error, CLQ_UNSUPPORTED, "it offers only %.12s, and clquant needs 1.2", language);
    return is_available ? CLQ_OK : CLQI_FAIL(error, CLQ_DEVICE_ERROR, "its driver says that it is not available");
}

clq_status clqi_traits_query(const clqi_opencl *cl, cl_device_id id, clqi_traits *traits, clq_error *error)
{
    static const cl_device_fp_config exact = CL_FP_DENORM | CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
    inquiry device = {cl, id, CL_SUCCESS};
    clq_device_info *info = &traits->info;
    memset(traits, 0, sizeof *traits);

    ask_text(&device, CL_DEVICE_NAME, info->name, sizeof info->name);
    ask_text(&device, CL_DEVICE_VENDOR, info->vendor, sizeof info->vendor);
    ask_text(&device, CL_DRIVER_VERSION, info->driver, sizeof info->driver);
    ask_text(&device, CL_DEVICE_EXTENSIONS, traits->extensions, sizeof traits->extensions);
    ask_platform_name(&device, info);
    info->kind = kind_of(ask_number(&device, CL_DEVICE_TYPE, sizeof(cl_device_type)));
    info->compute_units = (uint32_t)ask_number(&device, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof(cl_uint));
    info->memory_bytes = ask_number(&device, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof(cl_ulong));
    info->max_buffer_bytes = ask_number(&device, CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof(cl_ulong));
    info->fp64 = strstr(traits->extensions, "cl_khr_fp64") != NULL;
    const cl_device_fp_config offered = ask_number(&device, CL_DEVICE_SINGLE_FP_CONFIG, sizeof exact) & exact;
    traits->divides_in_doubles = offered == CL_FP_DENORM && info->fp64 && info->kind == CLQ_DEVICE_CPU;
    info->exact_float = offered == exact || traits->divides_in_doubles;
    info->integrated =
        info->kind == CLQ_DEVICE_GPU && ask_number(&device, CL_DEVICE_HOST_UNIFIED_MEMORY, sizeof(cl_bool));
    traits->cache_bytes = ask_number(&device, CL_DEVICE_GLOBAL_MEM_CACHE_SIZE, sizeof(cl_ulong));
    traits->max_work_group = ask_number(&device, CL_DEVICE_MAX_WORK_GROUP_SIZE, sizeof(size_t));
    traits->local_bytes = ask_number(&device, CL_DEVICE_LOCAL_MEM_SIZE, sizeof(cl_ulong));
    traits->vector_floats = (uint32_t)ask_number(&device, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT, sizeof(cl_uint));
    traits->is_amd_gpu =
        info->kind == CLQ_DEVICE_GPU && ask_number(&device, CL_DEVICE_VENDOR_ID, sizeof(cl_uint)) == AMD_VENDOR_ID;
    if (strstr(traits->extensions, "cl_nv_device_attribute_query"))
        traits->nvidia_sm = (uint32_t)(10 * ask_number(&device, COMPUTE_CAPABILITY_MAJOR_NV, sizeof(cl_uint)) +
                                       ask_number(&device, COMPUTE_CAPABILITY_MINOR_NV, sizeof(cl_uint)));

    traits->is_pocl_cpu = info->kind == CLQ_DEVICE_CPU && strcmp(info->platform, CLQI_POCL_PLATFORM) == 0;
    /* A driver may copy host memory behind our back. PoCL never does, and Intel's for CPUs only if it is misaligned. */
    const uint64_t alignment = ask_number(&device, CL_DEVICE_MEM_BASE_ADDR_ALIGN, sizeof(cl_uint)) / 8;
    traits->is_intel_cpu = info->kind == CLQ_DEVICE_CPU && strcmp(info->platform, "Intel(R) OpenCL") == 0;
    info->shares_host_memory = traits->is_pocl_cpu || (traits->is_intel_cpu && alignment <= CLQI_VECTOR_ALIGNMENT);
    traits->host_alignment = traits->is_pocl_cpu ? 1 : CLQI_VECTOR_ALIGNMENT;
    if (traits->is_pocl_cpu)
        find_x86_features(traits);
    return clqi_opencl_status(device.code, "clGetDeviceInfo", error);
}
