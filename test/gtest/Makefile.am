#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

if HAVE_GTEST
# Built by "make check-build" or "make check", not by plain "make"
check_PROGRAMS = gtest

# "make gtest_core" builds the core's cases alone
EXTRA_PROGRAMS = gtest_core
CLEANFILES     = gtest_core

# Each file in units/ includes many sources, and a new source is added there.
# That compiles five times faster, as googletest's headers are read less often.
# Two sources of one unit cannot give one name to different things.
core_sources = \
	../common/mem_link.c \
	base/support.cc \
	common/main.cc \
	proto/sim/engine.c \
	units/proto.cc \
	units/sim.cc

AM_CPPFLAGS = $(BASE_CPPFLAGS) $(VERBS_CPPFLAGS) -I$(srcdir)
AM_CFLAGS   = $(BASE_CFLAGS)
# GCC takes an included source for a header, where anonymous namespaces are wrong
AM_CXXFLAGS = $(BASE_CXXFLAGS) -Wno-unknown-warning-option -Wno-subobject-linkage
LDADD       = $(top_builddir)/src/uct/efa/libefa_impl.la $(GTEST_LIBS) \
              $(UCX_LIBS) -lucp

gtest_core_SOURCES = $(core_sources)
gtest_SOURCES      = units/surface.cc base/fixture.cc base/node.cc $(core_sources)

# A program of its own, as the linker diverts the transport's calls in it
if HAVE_VERBS
check_PROGRAMS += setup_faults

setup_faults_LDFLAGS = $(HEAP_LDFLAGS) -Wl,@$(srcdir)/setup/wrappers.opt
setup_faults_SOURCES = \
	base/fixture.cc \
	base/node.cc \
	base/support.cc \
	common/main.cc \
	setup/attempt.cc \
	setup/fault.cc \
	setup/test_setup.cc \
	setup/wrappers.cc
endif
endif

check-build: $(check_PROGRAMS)

.PHONY: check-build
