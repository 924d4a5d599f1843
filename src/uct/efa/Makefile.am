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
libefa_abi_la_SOURCES  = base/efa_abi.c base/efa_abi.h

libefa_impl_la_CPPFLAGS = $(BASE_CPPFLAGS) $(VERBS_CPPFLAGS)
libefa_impl_la_CFLAGS   = $(BASE_CFLAGS) -fvisibility=hidden -fno-plt
libefa_impl_la_LIBADD   = libefa_abi.la $(UCX_LIBS) $(VERBS_LIBS) -ldl
libefa_impl_la_SOURCES  = \
	efa_def.c \
	efa_def.h \
	efa_index.h \
	efa_job.h \
	efa_live.h \
	efa_stats.h \
	efa_stats_target.h \
	efa_text.h \
	base/efa_burst.h \
	base/efa_close.c \
	base/efa_close.h \
	base/efa_compat.c \
	base/efa_compat.h \
	base/efa_component.c \
	base/efa_component.h \
	base/efa_settings.c \
	base/efa_settings.h \
	base/efa_ep.c \
	base/efa_ep.h \
	base/efa_iface.c \
	base/efa_iface.h \
	base/efa_loss.c \
	base/efa_loss.h \
	base/efa_mappings.c \
	base/efa_mappings.h \
	base/efa_md.c \
	base/efa_md.h \
	base/efa_monitor.c \
	base/efa_monitor.h \
	base/efa_pending.c \
	base/efa_pending.h \
	base/efa_progress.c \
	base/efa_progress.h \
	base/efa_quirks.c \
	base/efa_quirks.h \
	base/efa_report.c \
	base/efa_report.h \
	base/efa_send.c \
	base/efa_send.h \
	base/efa_takeover.c \
	base/efa_takeover.h \
	base/efa_takeover.inl \
	proto/efa_abort.c \
	proto/efa_abort.h \
	proto/efa_ack.c \
	proto/efa_ack.h \
	proto/efa_am.c \
	proto/efa_am.h \
	proto/efa_batch.c \
	proto/efa_batch.h \
	proto/efa_buf.h \
	proto/efa_cause.c \
	proto/efa_cause.h \
	proto/efa_cc.c \
	proto/efa_cc.h \
	proto/efa_chan.c \
	proto/efa_chan.h \
	proto/efa_credit.c \
	proto/efa_credit.h \
	proto/efa_cut.c \
	proto/efa_cut.h \
	proto/efa_direct.c \
	proto/efa_direct.h \
	proto/efa_done.c \
	proto/efa_done.h \
	proto/efa_flow.c \
	proto/efa_flow.h \
	proto/efa_op.c \
	proto/efa_op.h \
	proto/efa_order.c \
	proto/efa_order.h \
	proto/efa_owed.c \
	proto/efa_owed.h \
	proto/efa_pages.c \
	proto/efa_pages.h \
	proto/efa_pkt.c \
	proto/efa_pkt.h \
	proto/efa_pool.c \
	proto/efa_pool.h \
	proto/efa_post.c \
	proto/efa_post.h \
	proto/efa_queues.c \
	proto/efa_queues.h \
	proto/efa_proto.c \
	proto/efa_proto.h \
	proto/efa_proto.inl \
	proto/efa_region.c \
	proto/efa_region.h \
	proto/efa_reorder.c \
	proto/efa_reorder.h \
	proto/efa_rma.c \
	proto/efa_rma.h \
	proto/efa_rx.c \
	proto/efa_rx.h \
	proto/efa_spans.c \
	proto/efa_spans.h \
	proto/efa_survey.c \
	proto/efa_survey.h \
	proto/efa_timer.c \
	proto/efa_timer.h \
	proto/efa_trace.c \
	proto/efa_trace.h \
	proto/efa_tx.c \
	proto/efa_tx.h \
	proto/efa_types.h \
	proto/efa_wire.c \
	proto/efa_wire.h

if HAVE_VERBS
libefa_impl_la_SOURCES += \
	efa_rcache.h \
	base/efa_compat_rcache.c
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
