#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

if HAVE_GTEST
if HAVE_EMU
# Built by "make check-build" or "make check", not by plain "make"
check_PROGRAMS = emu_test

emu_test_CPPFLAGS = $(VERBS_CPPFLAGS)
emu_test_CXXFLAGS = $(EMU_CFLAGS)
emu_test_LDADD    = $(VERBS_LIBS) $(GTEST_LIBS) -ldl
emu_test_SOURCES  = \
	harness.cc \
	harness.h \
	node.cc \
	node.h \
	peer.cc \
	peer.h \
	test_completions.cc \
	test_faults.cc \
	test_gpus.cc \
	test_objects.cc \
	test_traffic.cc
endif
endif

check-build: $(check_PROGRAMS)

.PHONY: check-build
