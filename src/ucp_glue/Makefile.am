#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

# The loader is preloaded into every process, so it links no UCX library
lib_LTLIBRARIES = libucx_efa_loader.la

libucx_efa_loader_la_CPPFLAGS = $(BASE_CPPFLAGS)
libucx_efa_loader_la_CFLAGS   = $(BASE_CFLAGS) -fvisibility=hidden
libucx_efa_loader_la_LDFLAGS  = -avoid-version -Wl,-z,defs
libucx_efa_loader_la_LIBADD   = $(top_builddir)/src/uct/efa/libefa_abi.la \
                                -ldl -lpthread
libucx_efa_loader_la_SOURCES  = efa_loader.c efa_loader.h efa_loader_config.c \
                                efa_loader_env.c efa_loader_job.c

bin_SCRIPTS = ucx_efa_run
CLEANFILES  = ucx_efa_run
EXTRA_DIST  = ucx_efa_run.in

# Each manual page lies beside the source of its command
dist_man_MANS = ucx_efa_run.1

# With a relative library directory, an installed prefix can be moved
ucx_efa_run: ucx_efa_run.in Makefile
	$(AM_V_GEN)rel=`realpath -ms --relative-to='$(bindir)' '$(libdir)'` && \
	$(SED) -e "s|@BIN_TO_LIB[@]|$$rel|" \
	       -e 's|@UCX_VERSION_MINOR[@]|$(UCX_VERSION_MINOR)|' \
	       $(srcdir)/ucx_efa_run.in >$@.tmp && \
	chmod +x $@.tmp && mv $@.tmp $@
