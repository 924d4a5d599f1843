#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# Is read after the Makefile of test/gtest, and writes only to MUTANT_DIR. Links the
# simulator with a core that has its faults. The linker takes nothing from the
# library that an object before it has defined.

mutant_top     = $(top_srcdir)/src/uct/efa
mutant_sources = $(shell cd $(mutant_top) && find core wire -name '*.c')
mutant_objects = $(mutant_sources:%.c=$(MUTANT_DIR)/%.o)

$(mutant_objects): $(MUTANT_DIR)/%.o: $(mutant_top)/%.c
	mkdir -p $(@D)
	$(CC) $(AM_CPPFLAGS) $(BASE_CFLAGS) -w -O1 -c -o $@ $< \
		-include $(top_srcdir)/test/system/mutants/mutant.h

mutant: $(mutant_objects)
	$(LIBTOOL) --quiet --tag=CXX --mode=link $(CXX) $(AM_CXXFLAGS) -s \
		-o $(MUTANT_DIR)/gtest $(gtest_core_OBJECTS) $(mutant_objects) $(LDADD)

.PHONY: mutant
