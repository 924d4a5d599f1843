#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

# Built by "make check-build" or "make check", not by plain "make"
check_PROGRAMS =

check-build: $(check_PROGRAMS)

.PHONY: check-build
