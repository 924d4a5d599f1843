/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* The cases of UCT, of the links and of UCP, as one translation unit */

#include "base/arena.cc"
#include "base/process.cc"
#include "base/test_access.cc"
#include "base/test_am.cc"
#include "base/test_atomic.cc"
#include "base/test_callback.cc"
#include "base/test_churn.cc"
#include "base/test_close.cc"
#include "base/test_completion.cc"
#include "base/test_ending.cc"
#include "base/test_failure.cc"
#include "base/test_fence.cc"
#include "base/test_flush.cc"
#include "base/test_gpu.cc"
#include "base/test_iface.cc"
#include "base/test_memory.cc"
#include "base/test_pending.cc"
#include "base/test_refusal.cc"
#include "base/test_rma.cc"
#include "base/test_scenarios.cc"
#include "base/test_settings.cc"
#include "base/test_stats.cc"
#include "base/test_takeover.cc"
#include "base/test_threads.cc"
#include "base/test_vectors.cc"
#include "base/test_wakeup.cc"
#include "link/test_netdev.cc"
#include "link/test_udp.cc"
#include "ucp/party.cc"
#include "ucp/test_ucp.cc"
