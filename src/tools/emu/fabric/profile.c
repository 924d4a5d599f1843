/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "profile.h"

/* libfabric reads only one ring of a CQ on parts after the first */
const emu_profile_t emu_profiles[EMU_PROFILE_LAST] = {
        [EMU_PROFILE_C5N]   = {"c5n", EMU_FIRST_PART, 2, false, false},
        [EMU_PROFILE_P4D]   = {"p4d", EMU_FIRST_PART, 2, true, false},
        [EMU_PROFILE_P5]    = {"p5", EMU_FIRST_PART + 1, 1, true, true},
        [EMU_PROFILE_HPC7G] = {"hpc7g", EMU_FIRST_PART + 1, 1, true, false},
};
