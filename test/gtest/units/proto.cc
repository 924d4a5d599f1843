/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* The cases of the core, as one translation unit */

#include "proto/proto_test.cc"
#include "proto/test_callback.cc"
#include "proto/test_chan.cc"
#include "proto/test_close.cc"
#include "proto/test_congestion.cc"
#include "proto/test_credit.cc"
#include "proto/test_engine.cc"
#include "proto/test_epoch.cc"
#include "proto/test_expiry.cc"
#include "proto/test_format.cc"
#include "proto/test_gpu.cc"
#include "proto/test_junk.cc"
#include "proto/test_memory.cc"
#include "proto/test_mtu.cc"
#include "proto/test_order.cc"
#include "proto/test_paths.cc"
#include "proto/test_recovery.cc"
#include "proto/test_region.cc"
#include "proto/test_reliable.cc"
#include "proto/test_runs.cc"
#include "proto/test_schedules.cc"
#include "proto/test_wire.cc"
