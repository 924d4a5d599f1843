#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

ACLOCAL_AMFLAGS = -I config/m4

SUBDIRS = src/uct/efa src/ucp_glue contrib/emu test/gtest test/emu test/fuzz

EXTRA_DIST = LICENSE NEWS README.md docs autogen.sh config/get_ucx_src.sh

distclean-local:
	rm -rf ucx_include
