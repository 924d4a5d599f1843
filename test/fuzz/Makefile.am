#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# "make fuzzers" builds the libFuzzer targets, each with its own copy of the
# transport, by clang whatever the configured compiler is. "make check-build"
# only compiles their sources, the ordinary way.

check_LIBRARIES = libfuzz.a

libfuzz_a_CPPFLAGS = $(BASE_CPPFLAGS) $(VERBS_CPPFLAGS)
libfuzz_a_CFLAGS   = $(BASE_CFLAGS)
libfuzz_a_SOURCES  = \
	fuzz.c \
	fuzz.h \
	fuzz_address.c \
	fuzz_core.c \
	fuzz_packet.c \
	fuzz_rkey.c \
	host.c \
	host.h \
	mock_link.c \
	mock_link.h \
	owner.c \
	owner.h \
	peer.c \
	peer.h \
	prelude.h

check-build: $(check_LIBRARIES)

FUZZ_CC     = clang
FUZZ_CFLAGS = -O1 -gline-tables-only

# The pools poison free objects if that macro is set, which only gcc does itself
fuzz_cc = $(FUZZ_CC) $(FUZZ_CFLAGS) -std=gnu11 -fno-omit-frame-pointer \
          -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
          -D__SANITIZE_ADDRESS__

fuzz_targets = fuzz_packet fuzz_core fuzz_address fuzz_rkey
efa_dir      = $(top_srcdir)/src/uct/efa
efa_sources  = $(shell find $(efa_dir) -name '*.c')

if HAVE_VERBS
efa_libs = $(UCX_LIBS) $(VERBS_LIBS) -lucm -ldl
else
efa_libs     = $(UCX_LIBS) -ldl
efa_left_out = $(wildcard $(efa_dir)/link/verbs/*.c $(efa_dir)/*/*rcache.c)
endif

efa_objects = $(patsubst $(top_srcdir)/%.c,obj/%.o, \
                         $(filter-out $(efa_left_out),$(efa_sources)))
own         = obj/test/fuzz
header_dirs = $(srcdir) $(top_srcdir)/test/common $(efa_dir)

obj/%.o: $(top_srcdir)/%.c $(shell find $(header_dirs) -name '*.h')
	@$(MKDIR_P) $(@D)
	$(AM_V_CC)$(fuzz_cc) $(libfuzz_a_CPPFLAGS) \
		-include $(srcdir)/prelude.h -c -o $@ $<

fuzz_address fuzz_rkey: $(own)/host.o
fuzz_core: obj/test/common/mem_link.o $(own)/mock_link.o $(own)/owner.o $(own)/peer.o
wrap_fuzz_core = -Wl,--wrap=uct_efa_mpool_init,--wrap=ucs_mpool_get_grow

$(fuzz_targets): %: $(own)/%.o $(own)/fuzz.o $(efa_objects)
	$(AM_V_GEN)$(fuzz_cc) $(wrap_$@) -o $@ $^ $(efa_libs)

fuzzers: $(fuzz_targets)

clean-local:
	rm -rf obj $(fuzz_targets)

.PHONY: check-build fuzzers
