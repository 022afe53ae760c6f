ACLOCAL_AMFLAGS = -I config
SUBDIRS = $(MOOR_SUBDIRS) .

lib_LTLIBRARIES = libstack.la
include_HEADERS = stack.h
libstack_la_SOURCES = stack.c
libstack_la_CPPFLAGS = $(MOOR_CFLAGS)
libstack_la_LIBADD = $(MOOR_LIBS)
# Its copy of moor stays its own, even in a process that has another.
libstack_la_LDFLAGS = -export-symbols-regex '^stack_'

bin_PROGRAMS = ring
ring_LDADD = libstack.la
