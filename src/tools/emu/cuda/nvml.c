/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/*
 * libnvidia-ml.so.1, which UCX's CUDA transports cannot be loaded without. UCX
 * asks it only about NVLink, and goes on without it once it lacks nvmlInit_v2.
 */

__attribute__((visibility("default"))) const char *nvmlErrorString(int result)
{
    return "efa_emu has no NVML";
}
