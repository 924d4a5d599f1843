/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* The simulator, as one translation unit */

#include "proto/sim/application.cc"
#include "proto/sim/buffer.cc"
#include "proto/sim/channel.cc"
#include "proto/sim/cluster.cc"
#include "proto/sim/famine.cc"
#include "proto/sim/host.cc"
#include "proto/sim/kernel.cc"
#include "proto/sim/link.cc"
#include "proto/sim/loopback.cc"
#include "proto/sim/net.cc"
#include "proto/sim/net_datagram.cc"
#include "proto/sim/net_srd.cc"
#include "proto/sim/op_access.cc"
#include "proto/sim/op_control.cc"
#include "proto/sim/op_message.cc"
#include "proto/sim/op_shared.cc"
#include "proto/sim/operation.cc"
#include "proto/sim/packet.cc"
#include "proto/sim/schedule.cc"
#include "proto/sim/window.cc"
#include "proto/sim/workload.cc"
#include "proto/sim/world.cc"
