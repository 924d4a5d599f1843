#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# Is read after the Makefile of test/gtest, and writes only to MUTANT_DIR. The
# linker takes nothing from the library that an object before it has defined.

mutant_objects = $(MUTANT_SOURCES:%.c=$(MUTANT_DIR)/%.o)

$(mutant_objects): %.o: %.c
	$(CC) $(gtest_CPPFLAGS) $(BASE_CFLAGS) -w -O1 -c -o $@ $<

mutant: $(mutant_objects)
	$(LIBTOOL) --quiet --tag=CXX --mode=link $(CXX) $(gtest_CXXFLAGS) -s \
		-o $(MUTANT_DIR)/gtest $(filter common/% proto/%,$(gtest_OBJECTS)) \
		$(mutant_objects) $(gtest_LDADD)

.PHONY: mutant
