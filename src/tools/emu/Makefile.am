#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

if HAVE_EMU
AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir) $(VERBS_CPPFLAGS)
AM_CFLAGS   = -std=gnu11 $(EMU_CFLAGS) -fvisibility=hidden -pthread

# The launcher finds the library by this path from itself
emulibdir = $(bindir)/../lib/efa_emu

# The dynamic loader looks here only for the command of efa_emu --gpus
cudalibdir = $(emulibdir)/cuda

bin_PROGRAMS        = efa_emu
dist_man_MANS       = efa_emu.1
emulib_LTLIBRARIES  = libefa_emu.la
cudalib_LTLIBRARIES = libcuda.la libcudart.la libnvidia-ml.la
noinst_LTLIBRARIES  = libemu_fabric.la

libemu_fabric_la_SOURCES = \
	fabric/fabric.c \
	fabric/fabric.h \
	fabric/hw_counters.c \
	fabric/hw_counters.h \
	fabric/member.c \
	fabric/member.h \
	fabric/names.h \
	fabric/profile.c \
	fabric/profile.h \
	fabric/shape.h \
	fabric/tables.c \
	fabric/tables.h

libefa_emu_la_LDFLAGS = -module -shared -avoid-version
libefa_emu_la_LIBADD  = libemu_fabric.la -ldl
libefa_emu_la_SOURCES = \
	device/address.c \
	device/address.h \
	device/channel.c \
	device/channel.h \
	device/command.c \
	device/command.h \
	device/context.c \
	device/context.h \
	device/cq.c \
	device/cq.h \
	device/dmabuf.c \
	device/dmabuf.h \
	device/fault.c \
	device/fault.h \
	device/files.c \
	device/files.h \
	device/gpu.c \
	device/gpu.h \
	device/hooks.c \
	device/hooks.h \
	device/interpose.c \
	device/layout.c \
	device/layout.h \
	device/memory.c \
	device/memory.h \
	device/objects.c \
	device/objects.h \
	device/overlay.c \
	device/overlay.h \
	device/process.c \
	device/process.h \
	device/qp.c \
	device/qp.h \
	device/recv.c \
	device/recv.h \
	device/request.h \
	device/rings.h \
	device/send.c \
	device/send.h \
	device/transfer.c \
	device/transfer.h

# CUDA fixes the parameters, and many of them only tune a real GPU
cuda_cflags = $(AM_CFLAGS) -Wno-unused-parameter

# The preloaded library keeps a pointer into the driver, so it stays loaded
libcuda_la_CFLAGS  = $(cuda_cflags)
libcuda_la_LDFLAGS = -shared -version-number 1 -Wl,-z,nodelete
libcuda_la_LIBADD  = -ldl
libcuda_la_SOURCES = \
	cuda/api.h \
	cuda/bridge.h \
	cuda/context.c \
	cuda/context.h \
	cuda/copy.c \
	cuda/device.c \
	cuda/device.h \
	cuda/entry.c \
	cuda/entry.h \
	cuda/memory.c \
	cuda/pointer.c \
	cuda/ranges.c \
	cuda/ranges.h \
	cuda/stream.c

# Given libcuda.la, libtool would add a search path to the library
libcudart_la_CFLAGS  = $(cuda_cflags)
libcudart_la_LDFLAGS = -shared -version-number 13 -Wl,.libs/libcuda.so \
	-Wl,--version-script=$(srcdir)/cuda/runtime.map
libcudart_la_SOURCES = cuda/runtime.c
EXTRA_libcudart_la_DEPENDENCIES = libcuda.la cuda/runtime.map
EXTRA_DIST = cuda/runtime.map

# It calls nothing, but lintian warns of a library that does not need libc
libnvidia_ml_la_CFLAGS  = $(cuda_cflags)
libnvidia_ml_la_LDFLAGS = -shared -version-number 1 -Wl,--no-as-needed
libnvidia_ml_la_SOURCES = cuda/nvml.c

efa_emu_LDADD   = libemu_fabric.la
efa_emu_SOURCES = \
	launcher/child.c \
	launcher/child.h \
	launcher/control.c \
	launcher/control.h \
	launcher/environment.c \
	launcher/environment.h \
	launcher/host.c \
	launcher/host.h \
	launcher/main.c \
	launcher/options.c \
	launcher/options.h \
	launcher/parse.c \
	launcher/parse.h \
	launcher/stats.c \
	launcher/stats.h \
	launcher/sysfs.c \
	launcher/sysfs.h \
	launcher/topology.c \
	launcher/topology.h \
	launcher/tree.c \
	launcher/tree.h \
	launcher/workdir.c \
	launcher/workdir.h
endif
