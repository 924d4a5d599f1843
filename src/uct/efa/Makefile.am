#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

# Everything is in a convenience library, so that tests can link what the
# plugin hides.
noinst_LTLIBRARIES = libefa_impl.la libefa_abi.la

# The plugin exports nothing, and in the wrong UCX may not even open. So the
# loader and the doctor each link their own copy of the check for that.
libefa_abi_la_CPPFLAGS = $(BASE_CPPFLAGS)
libefa_abi_la_CFLAGS   = $(BASE_CFLAGS) -fvisibility=hidden
libefa_abi_la_SOURCES  = compat/efa_abi.c compat/efa_abi.h

libefa_impl_la_CPPFLAGS = $(BASE_CPPFLAGS) $(VERBS_CPPFLAGS)
libefa_impl_la_CFLAGS   = $(BASE_CFLAGS) -fvisibility=hidden -fno-plt
libefa_impl_la_LIBADD   = libefa_abi.la $(UCX_LIBS) $(VERBS_LIBS) -ldl
libefa_impl_la_SOURCES  = \
	efa_def.c \
	efa_def.h \
	efa_job.h \
	efa_live.h \
	efa_stats.h \
	efa_stats_target.h \
	efa_text.h \
	util/efa_problem.c \
	util/efa_problem.h \
	base/efa_burst.h \
	base/efa_close.c \
	base/efa_close.h \
	base/efa_component.c \
	base/efa_component.h \
	base/efa_ep.c \
	base/efa_ep.h \
	base/efa_iface.c \
	base/efa_iface.h \
	base/efa_loss.c \
	base/efa_loss.h \
	base/efa_md.c \
	base/efa_md.h \
	base/efa_ops.c \
	base/efa_ops.h \
	base/efa_pending.c \
	base/efa_pending.h \
	base/efa_progress.c \
	base/efa_progress.h \
	base/efa_quirks.c \
	base/efa_quirks.h \
	base/efa_send.c \
	base/efa_send.h \
	base/efa_settings.c \
	base/efa_settings.h \
	base/efa_takeover.c \
	base/efa_takeover.h \
	base/efa_takeover.inl \
	compat/efa_compat.c \
	compat/efa_compat.h \
	core/efa_abort.c \
	core/efa_abort.h \
	core/efa_ack.c \
	core/efa_ack.h \
	core/efa_am.c \
	core/efa_am.h \
	core/efa_batch.c \
	core/efa_batch.h \
	core/efa_buf.h \
	core/efa_cause.c \
	core/efa_cause.h \
	core/efa_cc.c \
	core/efa_cc.h \
	core/efa_chan.c \
	core/efa_chan.h \
	core/efa_credit.c \
	core/efa_credit.h \
	core/efa_cut.c \
	core/efa_cut.h \
	core/efa_direct.c \
	core/efa_direct.h \
	core/efa_done.c \
	core/efa_done.h \
	core/efa_flow.c \
	core/efa_flow.h \
	core/efa_op.c \
	core/efa_op.h \
	core/efa_order.c \
	core/efa_order.h \
	core/efa_owed.c \
	core/efa_owed.h \
	core/efa_pkt.c \
	core/efa_pkt.h \
	core/efa_pool.c \
	core/efa_pool.h \
	core/efa_post.c \
	core/efa_post.h \
	core/efa_proto.c \
	core/efa_proto.h \
	core/efa_proto.inl \
	core/efa_queues.c \
	core/efa_queues.h \
	core/efa_reorder.c \
	core/efa_reorder.h \
	core/efa_rma.c \
	core/efa_rma.h \
	core/efa_rx.c \
	core/efa_rx.h \
	core/efa_survey.c \
	core/efa_survey.h \
	core/efa_timer.c \
	core/efa_timer.h \
	core/efa_tx.c \
	core/efa_tx.h \
	core/efa_types.h \
	diag/efa_monitor.c \
	diag/efa_monitor.h \
	diag/efa_report.c \
	diag/efa_report.h \
	diag/efa_trace.c \
	diag/efa_trace.h \
	mem/efa_mappings.c \
	mem/efa_mappings.h \
	mem/efa_pages.c \
	mem/efa_pages.h \
	mem/efa_region.c \
	mem/efa_region.h \
	mem/efa_spans.c \
	mem/efa_spans.h \
	util/efa_index.h \
	wire/efa_wire.c \
	wire/efa_wire.h

if HAVE_VERBS
libefa_impl_la_SOURCES += \
	compat/efa_rcache.h \
	compat/efa_rcache.c
endif

include $(srcdir)/link/link.am

moduledir          = $(libdir)/ucx
module_LTLIBRARIES = libuct_efa.la

# UCX never takes a component off its list, hence nodelete. Libtool does not
# pass on the search path in VERBS_LIBS from a convenience library.
libuct_efa_la_SOURCES =
libuct_efa_la_CFLAGS  = $(BASE_CFLAGS)
libuct_efa_la_LIBADD  = libefa_impl.la $(VERBS_LIBS)
libuct_efa_la_LDFLAGS = -version-info 0:0:0 -Wl,-z,defs -Wl,-z,nodelete \
                        -Wl,--version-script=$(srcdir)/libuct_efa.map
EXTRA_libuct_efa_la_DEPENDENCIES = libuct_efa.map

EXTRA_DIST = libuct_efa.map
