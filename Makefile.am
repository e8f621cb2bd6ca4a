AM_MAKEFLAGS = --no-print-directory
AM_CPPFLAGS = -D_GNU_SOURCE -DCHECKING=$(CHECKING) -I$(srcdir)/src -I$(srcdir)/include -Iproto \
	$(UNWIND_CFLAGS) $(DW_CFLAGS) $(YAJL_CFLAGS) $(PROTOBUF_CFLAGS) $(ZLIB_CFLAGS) \
	-DBINDIR_FROM_LIBDIR='"$(shell realpath -ms --relative-to='$(libdir)' '$(bindir)')"' \
	-DLIBDIR_FROM_BINDIR='"$(shell realpath -ms --relative-to='$(bindir)' '$(libdir)')"' \
	-DPAGE_FOLDER='"$(srcdir)/src/command/report/page"'
AM_CFLAGS = -std=gnu11 -pthread $(WARNING_FLAGS)

include src/sources.am

# The library is built as a program, as nothing links against it and libtool would only hide it.
# Its unwind tables let exceptions and cancellation pass through the hooks. Merging two loads
# into one vector load stalls the walker on the stores that it has just made.
preloaddir = $(libdir)
preload_PROGRAMS = libheapledger.so
libheapledger_so_SOURCES = $(common_sources) $(library_sources)
libheapledger_so_CFLAGS = $(AM_CFLAGS) -fPIC -fvisibility=hidden -fasynchronous-unwind-tables \
	-fno-plt -ffunction-sections -fno-tree-slp-vectorize
libheapledger_so_LDFLAGS = -shared -static-libgcc -Wl,-soname,libheapledger.so \
	-Wl,-z,now,-z,relro,-z,defs,-z,nodelete,--gc-sections,--exclude-libs,ALL

bin_PROGRAMS = heapledger
heapledger_SOURCES = $(common_sources) $(command_sources)
nodist_heapledger_SOURCES = $(generated_sources)
heapledger_LDADD = $(DW_LIBS) $(PROTOBUF_LIBS) $(YAJL_LIBS) $(ZLIB_LIBS) -liberty -lm

src/command/report/formats/html.$(OBJEXT): $(wildcard $(srcdir)/src/command/report/page/*)

include_HEADERS = include/heapledger.h
pkgconfigdir = $(libdir)/pkgconfig
nodist_pkgconfig_DATA = heapledger.pc

heapledger.pc: packaging/heapledger.pc.in Makefile
	$(AM_V_GEN)$(SED) -e 's|@version[@]|$(VERSION)|' -e "s|@includedir_from_here[@]|$$(realpath \
		-ms --relative-to='$(pkgconfigdir)' '$(includedir)')|" $< >$@

nodist_man_MANS = heapledger.1

heapledger.1: heapledger$(EXEEXT) packaging/man.sh packaging/man.awk packaging/heapledger.1.in
	$(AM_V_GEN)$(SHELL) $(srcdir)/packaging/man.sh ./heapledger >$@.new && mv $@.new $@

completiondir = $(datadir)/bash-completion/completions

install-data-local:
	$(MKDIR_P) '$(DESTDIR)$(completiondir)' '$(DESTDIR)$(docdir)/doc'
	$(INSTALL_DATA) $(srcdir)/packaging/completion.bash '$(DESTDIR)$(completiondir)/heapledger'
	$(INSTALL_DATA) $(srcdir)/README.md $(srcdir)/LICENSE '$(DESTDIR)$(docdir)'
	$(INSTALL_DATA) $(srcdir)/doc/* '$(DESTDIR)$(docdir)/doc'

uninstall-local:
	rm -f '$(DESTDIR)$(completiondir)/heapledger'
	cd $(srcdir) && for file in README.md LICENSE doc/*; do rm -f '$(DESTDIR)$(docdir)'/$$file; done

generated_sources = proto/profile.pb-c.c proto/profile.pb-c.h
BUILT_SOURCES = $(generated_sources)
CLEANFILES = $(generated_sources) heapledger.pc heapledger.1

proto/%.pb-c.c proto/%.pb-c.h: $(srcdir)/proto/%.proto
	$(AM_V_GEN)$(MKDIR_P) proto && $(PROTOC) --proto_path=$(srcdir)/proto --c_out=proto $<

# All of the command but its main function.
tested_sources = $(common_sources) $(filter-out src/command/cli/% src/command/top/%,$(command_sources))
# configure does not look for what only the tests need, as that may be installed after it has run.
unit_libs = -lcmocka -lm

# The fuzzer needs clang, whatever CC is.
fuzz_objects = $(patsubst %.c,fuzz/%.o,$(filter %.c,$(tested_sources) $(generated_sources) \
	$(patsubst $(srcdir)/%,%,$(wildcard $(srcdir)/test/fuzz/*.c))))
fuzz_flags = -O1 -g -fno-sanitize-recover=all

fuzz/%.o: %.c | $(BUILT_SOURCES)
	$(AM_V_CC)$(MKDIR_P) $(@D) && $(CLANG) $(AM_CPPFLAGS) $(AM_CFLAGS) $(fuzz_flags) -MMD -MP \
		-fsanitize=fuzzer-no-link,address,undefined -c $< -o $@

fuzz/fuzzer: $(fuzz_objects)
	$(AM_V_CCLD)$(CLANG) $(fuzz_flags) -fsanitize=fuzzer,address,undefined $^ $(heapledger_LDADD) -o $@

-include $(wildcard fuzz/*/*/*.d fuzz/src/*/*/*.d fuzz/src/*/*/*/*.d)

clean-local:
	rm -rf fuzz

check_PROGRAMS = test/unit/plain test/unit/asan test/unit/tsan
unit_sources = $(unit_test_sources) $(common_sources)
unit_objects = $(patsubst %.c,%.o,$(filter-out $(common_sources),$(tested_sources))) proto/profile.pb-c.o
test_unit_plain_SOURCES = $(unit_sources)
test_unit_plain_LDADD = $(unit_objects) $(heapledger_LDADD) $(unit_libs)
EXTRA_test_unit_plain_DEPENDENCIES = $(unit_objects)
test_unit_asan_SOURCES = $(unit_sources)
test_unit_asan_CFLAGS = $(AM_CFLAGS) -fsanitize=address,undefined -fno-sanitize-recover=all
test_unit_asan_LDADD = $(test_unit_plain_LDADD)
EXTRA_test_unit_asan_DEPENDENCIES = $(unit_objects)
test_unit_tsan_SOURCES = $(unit_sources)
test_unit_tsan_CFLAGS = $(AM_CFLAGS) -fsanitize=thread
test_unit_tsan_LDADD = $(test_unit_plain_LDADD)
EXTRA_test_unit_tsan_DEPENDENCIES = $(unit_objects)

check-local: all $(check_PROGRAMS) fuzz/fuzzer
	@$(PYTHON) -B -m pytest -q $(srcdir)/test --build-dir=. $(TEST_FLAGS)

EXTRA_DIST = .clang-format .clang-tidy LICENSE README.md debian dev doc packaging proto/profile.proto \
	src/command/report/page test $(wildcard $(srcdir)/src/*/*/*.h $(srcdir)/src/*/*/*/*.h)

# A build in the source folder leaves these among the tests.
dist-hook:
	chmod -R u+w '$(distdir)/test'
	cd '$(distdir)/test' && rm -rf unit/*.o unit/.deps unit/.dirstamp unit/plain unit/asan unit/tsan
	find '$(distdir)/test' -name __pycache__ -prune -exec rm -r {} +
