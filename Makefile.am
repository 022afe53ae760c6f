ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -I$(top_builddir)/include -I$(top_srcdir) $(FMT_CFLAGS)
AM_CXXFLAGS = -pthread -fvisibility=hidden -fvisibility-inlines-hidden \
	-Wall -Wextra -Wconversion $(WERROR)

lib_LTLIBRARIES = libmoor.la
libmoor_la_SOURCES =
libmoor_la_CPPFLAGS = $(AM_CPPFLAGS)
libmoor_la_LIBADD = $(FMT_LIBS)
libmoor_la_LDFLAGS = -pthread -no-undefined -version-info 0:0:0

# A component builds as plugins/mca_FRAMEWORK_NAME.la with these.
componentdir = $(pkglibdir)
component_LTLIBRARIES =
COMPONENT_LINK = -pthread -module -avoid-version -shared
COMPONENT_LIBS = libmoor.la $(FMT_LIBS)

bin_PROGRAMS =
pkginclude_HEADERS =
pkgconfig_DATA = moor.pc
EXTRA_DIST = autogen.sh LICENSE docs

include base/local.am
include framework/local.am
include components/all.am
include tools/local.am
include contrib/local.am
include test/local.am

# Public headers live beside their code. Links make them <moor/...> before they are installed.
BUILT_SOURCES = include/moor/.linked
include/moor/.linked: Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && rm -f $(@D)/* && \
	for header in $(pkginclude_HEADERS); do \
	    ln -rs "$(top_srcdir)/$$header" $(@D)/ || exit; \
	done && touch $@

clean-local:
	rm -rf include manual
