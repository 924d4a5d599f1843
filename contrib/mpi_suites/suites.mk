#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# Builds programs of MPICH's test suite for one MPI, in the current directory.
# SUITE is its source, and MPI_FLAGS is what that MPI's compiler wrapper adds.
# The suite's own configure and libtool would take longer than many of the tests.

HERE   := $(dir $(lastword $(MAKEFILE_LIST)))
GROUPS := rma pt2pt coll

# What configure would find on any 64-bit Linux
FEATURES := DOUBLE__COMPLEX FLOAT__COMPLEX GETRUSAGE LONG_DOUBLE LONG_LONG \
            LONG_DOUBLE__COMPLEX MPI_WIN_CREATE STDARG_H STDINT_H STDLIB_H \
            STRING_H SYS_RESOURCE_H SYS_TIME_H UNISTD_H _BOOL

HELPERS := $(addprefix $(SUITE)/util/,mtest.c mtest_common.c mtest_single.c) \
           $(wildcard $(SUITE)/dtpools/src/*.c)

# Not taken from the environment: the programs outlive it
override CFLAGS := -w -pipe -Iinclude -I$(SUITE)/include \
                   -I$(SUITE)/dtpools/include $(filter -I% -pthread,$(MPI_FLAGS))

# Many programs are one source with other flags, which Makefile.am gives
variants.mk: $(GROUPS:%=$(SUITE)/%/Makefile.am)
	for group in $(GROUPS); do \
		sed -nE "s,^\w+_(SOURCES|CPPFLAGS) *=,$$group/&,p" \
			$(SUITE)/$$group/Makefile.am || exit; \
	done >$@
include variants.mk

include/mpitestconf.h: $(HERE)suites.mk
	mkdir -p include $(GROUPS)
	printf '#define HAVE_%s 1\n' $(FEATURES) >$@
	printf '#define %s\n' 'THREAD_PACKAGE_NAME THREAD_PACKAGE_NONE' \
		USE_LONG_DOUBLE_COMPLEX $(DEFINES) >>$@
	touch dtpoolsconf.h

# Parsing these takes much of the time of each program
shared.h.gch: include/mpitestconf.h
	printf '#include <%s.h>\n' stdio stdlib string mpi >shared.h
	$(CC) $(CFLAGS) -x c-header -o $@ shared.h

# It fills and checks the buffers, so only it is worth optimizing. It uses
# functions of MPI-1, which Open MPI has but hides. It links UCP for yield.so,
# which could not find it inside a component of Open MPI.
libmtest.so: $(HELPERS) include/mpitestconf.h
	$(CC) $(CFLAGS) -O1 -DOMPI_OMIT_MPI1_COMPAT_DECLS=0 -shared -fPIC -o $@ \
		$(HELPERS) -Wl,--no-as-needed $(MPI_FLAGS) -lucp

yield.so: $(HERE)yield.c
	$(CC) $(CFLAGS) -O2 -shared -fPIC -o $@ $<

define group_rule
$(1)/%: include/mpitestconf.h | libmtest.so shared.h.gch
	$$(CC) $$(CFLAGS) $$($$@_CPPFLAGS) -include shared.h -o $$@ \
		$$(addprefix $$(SUITE)/$(1)/,$$(filter %.c,$$(or $$($$@_SOURCES),$$*.c))) \
		-Wl,--no-as-needed,--allow-shlib-undefined $$(CURDIR)/libmtest.so $$(MPI_FLAGS) -lm
endef
$(foreach group,$(GROUPS),$(eval $(call group_rule,$(group))))

.DELETE_ON_ERROR:
