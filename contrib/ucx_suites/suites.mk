#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# Builds UCX's googletest suites against the installed UCX, in a copy of their
# directory. UCX_TREE is its source, and FILES names the suites to link.

FRAMEWORK = $(filter-out %/gtest_main,$(basename $(wildcard common/googletest/*.cc)))
HELPERS   = common/main common/test common/test_helpers common/mem_buffer \
            uct/uct_test uct/uct_p2p_test ucp/ucp_test ucp/ucp_datatype

UCX_MODULES = $(UCX_LIBDIR)/ucx

# Not taken from the environment: the objects outlive it
override CXXFLAGS = -std=c++11 -O0 -w -pipe -fopenmp
override CPPFLAGS = -D_GNU_SOURCE -DHAVE_CONFIG_H -I../include -I$(UCX_TREE)/src \
                    -I. -I..
override LDLIBS   = -lucp -luct -lucs -lucm -ldl -L$(UCX_MODULES) \
                    -Wl,-rpath,$(UCX_MODULES) -luct_ib

$(BINARY): $(addsuffix .o,$(FRAMEWORK) $(HELPERS) $(FILES))
	$(CXX) $(CXXFLAGS) -o $@.new $^ $(LDLIBS) && mv $@.new $@

common/googletest/%.o: common/googletest/%.cc Makefile
	$(CXX) $(CPPFLAGS) $(CXXFLAGS) -c -o $@ $<

%.o: %.cc shared.h.gch uct/uct_test.h ucp/ucp_test.h
	$(CXX) $(CPPFLAGS) $(CXXFLAGS) -include shared.h -c -o $@ $<

# Its stress cases refill a large buffer for each message, which takes minutes
# when not optimized
ucp/test_ucp_wireup.o: ucp/test_ucp_wireup.cc Makefile ucp/ucp_test.h
	$(CXX) $(CPPFLAGS) $(CXXFLAGS) -O1 -ftree-vectorize -c -o $@ $<

# Parsing these takes much of the time of each file
shared.h.gch: Makefile
	printf '#include <%s>\n' config.h common/test.h >shared.h
	$(CXX) $(CPPFLAGS) $(CXXFLAGS) -x c++-header -o $@ shared.h

.DELETE_ON_ERROR:
