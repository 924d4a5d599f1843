#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

if HAVE_GTEST
# Built by "make check-build" or "make check", not by plain "make"
check_PROGRAMS = gtest

gtest_CPPFLAGS = $(BASE_CPPFLAGS) $(VERBS_CPPFLAGS) -I$(srcdir)
gtest_CXXFLAGS = $(BASE_CXXFLAGS)
gtest_LDADD    = $(top_builddir)/src/uct/efa/libefa_impl.la $(GTEST_LIBS)
gtest_SOURCES  = \
	common/main.cc \
	common/test_limit.h \
	common/test_seed.h

include $(srcdir)/uct.am
endif

check-build: $(check_PROGRAMS)

.PHONY: check-build
