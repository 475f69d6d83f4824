#include "jobs/kernels/advice.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/size.h"
#include "clquant/bench.h"
#include "ops/context.h"

enum {
    MOST_DEVICES = 64,
    PCI_DISPLAY = 0x03,
    PCI_ACCELERATOR = 0x12,
};

typedef struct vendor {
    const char *name;
    const char *opencl_names[2]; /* found in a device's vendor string */
    unsigned long pci_id;
    const char *node;         /* the kernel driver's device file */
    const char *library;      /* the OpenCL driver */
    const char *icd_names[3]; /* found in an .icd file that loads some driver for it */
    const char *hiding_variable;
    const char *without_node;
    const char *without_library;
} vendor;

static const vendor vendors[] = {
    {"NVIDIA",
     {"NVIDIA"},
     0x10DE,
     "/dev/nvidiactl",
     "libnvidia-opencl.so.1",
     {"nvidia"},
     "CUDA_VISIBLE_DEVICES",
     "install NVIDIA's driver; in a container, start it with --gpus all",
     "install it (Debian: nvidia-opencl-icd; Ubuntu: libnvidia-compute-VERSION); in a container, set "
     "NVIDIA_DRIVER_CAPABILITIES=compute,utility"},
    {"AMD",
     {"Advanced Micro Devices", "AMD"},
     0x1002,
     "/dev/kfd",
     "libamdocl64.so",
     {"amdocl", "Rusticl", "MesaOpenCL"},
     "ROCR_VISIBLE_DEVICES",
     "load the amdgpu module; in a container, start it with --device /dev/kfd --device /dev/dri",
     "install ROCm's rocm-opencl-runtime, or mesa-opencl-icd and set RUSTICL_ENABLE=radeonsi"},
    {"Intel",
     {"Intel"},
     0x8086,
     "/dev/dri/renderD*",
     "libigdrcl.so",
     {"igdrcl"},
     "ZE_AFFINITY_MASK",
     "load the i915 or xe module; in a container, start it with --device /dev/dri",
     "install intel-opencl-icd"},
};

/* Calls `test` on each match of `pattern` under `root` until one passes, and appends that path to `found`. */
static bool find(const char *root, const char *pattern, bool (*test)(const char *path, const vendor *maker),
                 const vendor *maker, clqi_text *found)
{
    clqi_text whole = {0};
    glob_t matches = {0};
    bool has_passed = false;
    clqi_text_append(&whole, "%s%s", root, pattern);
    const bool has_matches = glob(whole.chars, GLOB_BRACE, NULL, &matches) == 0;
    for (size_t i = 0; has_matches && i < matches.gl_pathc && !has_passed; i++) {
        has_passed = !test || test(matches.gl_pathv[i], maker);
        if (has_passed && found)
            clqi_text_append(found, "%s", matches.gl_pathv[i] + strlen(root));
    }
    globfree(&matches);
    return has_passed;
}

/* Returns the first line of the file PATH + SUFFIX, which is empty if that cannot be read. */
static clqi_text first_line(const char *path, const char *suffix)
{
    clqi_text name = {0};
    clqi_text line = {0};
    clqi_text_append(&name, "%s%s", path, suffix);
    FILE *file = fopen(name.chars, "re");
    if (file && !fgets(line.chars, sizeof line.chars, file))
        line.chars[0] = '\0';
    if (file)
        fclose(file);
    return line;
}

static bool is_gpu_of(const char *path, const vendor *maker)
{
    const unsigned long kind = strtoul(first_line(path, "/class").chars, NULL, 16) >> 16;
    /* AMD's Instinct cards call themselves accelerators; Intel's that do are not GPUs. */
    return strtoul(first_line(path, "/vendor").chars, NULL, 16) == maker->pci_id &&
           (kind == PCI_DISPLAY || (kind == PCI_ACCELERATOR && strcmp(maker->name, "AMD") == 0));
}

static bool names_driver(const char *path, const vendor *maker)
{
    const clqi_text line = first_line(path, "");
    for (size_t i = 0; i < CLQI_COUNT(maker->icd_names) && maker->icd_names[i]; i++)
        if (strstr(line.chars, maker->icd_names[i]))
            return true;
    return false;
}

static bool is_usable(const char *path, const vendor *maker)
{
    (void)maker;
    return access(path, R_OK | W_OK) == 0;
}

static bool is_listed(const vendor *maker, const clq_device_info *devices, size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < CLQI_COUNT(maker->opencl_names) && maker->opencl_names[j]; j++)
            if (devices[i].kind == CLQ_DEVICE_GPU && strstr(devices[i].vendor, maker->opencl_names[j]))
                return true;
    return false;
}

static bool find_library(const char *root, const char *name, clqi_text *found)
{
    clqi_text pattern = {0};
    clqi_text_append(&pattern,
                     "{/usr/lib,/usr/lib64,/usr/local/lib,/usr/local/nvidia/lib64,/opt/rocm/lib}{,/*,/*/*}/%s", name);
    return find(root, pattern.chars, NULL, NULL, found);
}

static void explain_unregistered(const char *root, const vendor *maker, clqi_text *advice)
{
    clqi_text library = {0};
    if (find_library(root, maker->library, &library))
        clqi_text_append(advice,
                         "its OpenCL driver is installed but not registered. As root: mkdir -p /etc/OpenCL/vendors && "
                         "echo %s > /etc/OpenCL/vendors/%s.icd",
                         library.chars, maker->icd_names[0]);
    else
        clqi_text_append(advice, "its OpenCL driver (%s) is missing: %s", maker->library, maker->without_library);
}

/* Explains the first thing that is wrong, starting from the kernel's driver. */
static void explain(const char *root, const vendor *maker, size_t device_count, clqi_text *advice)
{
    clqi_text icd = {0};
    const char *hiding = getenv(maker->hiding_variable);
    if (!find(root, maker->node, NULL, NULL, NULL))
        clqi_text_append(advice, "there is no %s: %s", maker->node, maker->without_node);
    else if (!find(root, maker->node, is_usable, maker, NULL))
        clqi_text_append(advice, "you may not open %s: join the group that owns it (often render or video)",
                         maker->node);
    else if (!find(root, "/etc/OpenCL/vendors/*.icd", names_driver, maker, &icd))
        explain_unregistered(root, maker, advice);
    else if (device_count == 0 && !find_library(root, "libOpenCL.so.1", NULL))
        clqi_text_append(advice, "there is no OpenCL loader: install ocl-icd-libopencl1");
    else if (getenv("OCL_ICD_VENDORS"))
        clqi_text_append(advice, "OCL_ICD_VENDORS is set, so %s is passed over: unset it", icd.chars);
    else if (hiding)
        clqi_text_append(advice, "%s is set to '%.40s', which may hide it", maker->hiding_variable, hiding);
    else
        clqi_text_append(advice,
                         "the driver that %s names offers no device. It may be missing, too old for the GPU, or newer "
                         "than the running kernel module (then reboot): %s",
                         icd.chars, maker->without_library);
}

void clqi_advise(const char *root, const clq_device_info *devices, size_t count, clqi_text *advice)
{
    for (const vendor *maker = vendors; maker < vendors + CLQI_COUNT(vendors); maker++) {
        /* A sandbox may hide the bus. Only a render node does not tell its maker. */
        const bool is_present = find(root, "/sys/bus/pci/devices/*", is_gpu_of, maker, NULL) ||
                                (!strchr(maker->node, '*') && find(root, maker->node, NULL, NULL, NULL));
        if (!is_present || is_listed(maker, devices, count))
            continue;
        clqi_text line = {0};
        clqi_text_append(&line, "OpenCL cannot see this machine's %s GPU, because ", maker->name);
        explain(root, maker, count, &line);
        clq_make_printable(line.chars);
        clqi_text_append(advice, "%s\n", line.chars);
    }
}

clq_status clq_devices_advice(char *text, size_t capacity, clq_error *error)
{
    if (!text || capacity == 0)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "clq_devices_advice() needs somewhere to put its answer");
    clq_device_info devices[MOST_DEVICES];
    size_t count = 0;
    clqi_text advice = {0};
    CLQI_TRY(clq_devices_list(devices, MOST_DEVICES, &count, error));
    clqi_advise("", devices, clqi_min(count, MOST_DEVICES), &advice);
    clqi_describe_broken_drivers(&advice);
    snprintf(text, capacity, "%s", advice.chars);
    return CLQ_OK;
}
