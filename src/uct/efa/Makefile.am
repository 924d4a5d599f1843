#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

# Everything is in a convenience library, so that tests can link what the
# plugin hides.
noinst_LTLIBRARIES = libefa_impl.la

libefa_impl_la_CPPFLAGS = $(BASE_CPPFLAGS) $(VERBS_CPPFLAGS)
libefa_impl_la_CFLAGS   = $(BASE_CFLAGS) -fvisibility=hidden
libefa_impl_la_LIBADD   = $(UCX_LIBS) $(VERBS_LIBS) -ldl
libefa_impl_la_SOURCES  = \
	base/efa_abi.c \
	base/efa_abi.h

moduledir          = $(libdir)/ucx
module_LTLIBRARIES = libuct_efa.la

# UCX never takes a component off its list, hence nodelete
libuct_efa_la_SOURCES =
libuct_efa_la_CFLAGS  = $(BASE_CFLAGS)
libuct_efa_la_LIBADD  = libefa_impl.la
libuct_efa_la_LDFLAGS = -version-info 0:0:0 -Wl,-z,defs -Wl,-z,nodelete \
                        -Wl,--version-script=$(srcdir)/libuct_efa.map
EXTRA_libuct_efa_la_DEPENDENCIES = libuct_efa.map

EXTRA_DIST = libuct_efa.map
