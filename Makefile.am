AM_MAKEFLAGS = --no-print-directory
AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/src -I$(srcdir)/include -Iproto $(UNWIND_CFLAGS) $(DW_CFLAGS) \
	$(PROTOBUF_CFLAGS) $(ZLIB_CFLAGS) \
	-DBINDIR_FROM_LIBDIR='"$(shell realpath -ms --relative-to='$(libdir)' '$(bindir)')"' \
	-DLIBDIR_FROM_BINDIR='"$(shell realpath -ms --relative-to='$(bindir)' '$(libdir)')"' \
	-DPAGE_FOLDER='"$(srcdir)/src/report/page"'
AM_CFLAGS = -std=gnu11 -pthread $(WARNING_FLAGS)

base_sources = \
	src/base/address.c src/base/address.h src/base/arena.c src/base/arena.h \
	src/base/budget.h src/base/compiler.h src/base/hash.h src/base/image.c src/base/image.h \
	src/base/lock.c src/base/lock.h src/base/options.c src/base/options.h src/base/os.c \
	src/base/os.h src/base/rebind.c src/base/rebind.h src/base/sampling.c \
	src/base/sampling.h src/base/text.c src/base/text.h src/base/tree.c src/base/tree.h \
	src/base/values.c src/base/values.h

ledger_sources = \
	src/ledger/blocks.c src/ledger/blocks.h src/ledger/contexts.c src/ledger/contexts.h \
	src/ledger/control.h src/ledger/format.h src/ledger/handover.h src/ledger/ledger.c \
	src/ledger/ledger.h src/ledger/marker.h src/ledger/module_file.h src/ledger/peak.h \
	src/ledger/queue.h src/ledger/reader.c src/ledger/reader.h src/ledger/recording.h \
	src/ledger/scan.h src/ledger/sites.c src/ledger/sites.h src/ledger/statistics.h

cpu_sources = \
	src/cpu/cpu.h src/cpu/x86_64.c src/cpu/x86_64.h

unwind_sources = \
	src/unwind/bounds.c src/unwind/bounds.h src/unwind/generated.c src/unwind/generated.h \
	src/unwind/learn.c src/unwind/learn.h src/unwind/memo.h src/unwind/modules.c \
	src/unwind/modules.h src/unwind/rule.c src/unwind/rule.h src/unwind/rules.c \
	src/unwind/rules.h src/unwind/stepper.c src/unwind/stepper.h src/unwind/trace.c \
	src/unwind/trace.h src/unwind/walker.c src/unwind/walker.h

preload_sources = \
	src/preload/allocator.c src/preload/allocator.h src/preload/api.c src/preload/clocks.c \
	src/preload/clocks.h src/preload/courtesy.c src/preload/courtesy.h src/preload/ending.c \
	src/preload/ending.h src/preload/engine.c src/preload/engine.h src/preload/engine_cpu.c \
	src/preload/engine_lock.c src/preload/extended.c src/preload/extended.h \
	src/preload/filter.h src/preload/forks.c src/preload/forks.h src/preload/glibc.c \
	src/preload/glibc.h src/preload/handover.c src/preload/handover.h src/preload/hooks.c \
	src/preload/hooks.h src/preload/host.c src/preload/host.h src/preload/instrumented.c \
	src/preload/jit.c src/preload/jit.h src/preload/launches.c src/preload/launches.h \
	src/preload/level.c src/preload/level.h src/preload/mappings.c src/preload/opening.c \
	src/preload/opening.h src/preload/parking.c src/preload/parking.h src/preload/pools.c \
	src/preload/pools.h src/preload/queue.c src/preload/queue.h src/preload/record.c \
	src/preload/record.h src/preload/regions.c src/preload/regions.h src/preload/requests.c \
	src/preload/requests.h src/preload/sampler.c src/preload/sampler.h \
	src/preload/scanning.c src/preload/scanning.h src/preload/scopes.c src/preload/scopes.h \
	src/preload/settings.c src/preload/settings.h src/preload/spawn.c src/preload/spawn.h \
	src/preload/start.c src/preload/start.h src/preload/statistics.c \
	src/preload/statistics.h src/preload/tags.c src/preload/tags.h src/preload/tally.c \
	src/preload/tally.h src/preload/threads.c src/preload/threads.h src/preload/visit.h \
	src/preload/warn.c src/preload/warn.h

util_sources = \
	src/util/file.c src/util/file.h src/util/interner.c src/util/interner.h \
	src/util/library.c src/util/library.h src/util/lines.c src/util/lines.h \
	src/util/listener.c src/util/listener.h src/util/map.c src/util/map.h src/util/memory.c \
	src/util/memory.h src/util/process.c src/util/process.h src/util/terminal.c \
	src/util/terminal.h src/util/threads.c src/util/threads.h

profile_sources = \
	src/profile/filter.c src/profile/filter.h src/profile/gunzip.c src/profile/gunzip.h \
	src/profile/gzip.c src/profile/gzip.h src/profile/merge.c src/profile/merge.h \
	src/profile/pprof_read.c src/profile/pprof_read.h src/profile/pprof_samples.c \
	src/profile/pprof_samples.h src/profile/pprof_timeline.c src/profile/pprof_timeline.h \
	src/profile/pprof_write.c src/profile/pprof_write.h src/profile/profile.c \
	src/profile/profile.h src/profile/wrappers.c src/profile/wrappers.h

symbol_sources = \
	src/symbol/debug_info.c src/symbol/debug_info.h src/symbol/demangle.c \
	src/symbol/demangle.h src/symbol/elf_file.c src/symbol/elf_file.h src/symbol/perf_map.c \
	src/symbol/perf_map.h src/symbol/place.c src/symbol/place.h src/symbol/ranges.c \
	src/symbol/ranges.h src/symbol/search.c src/symbol/search.h src/symbol/symbolize.c \
	src/symbol/symbolize.h src/symbol/symbols.c src/symbol/symbols.h src/symbol/symtab.c \
	src/symbol/symtab.h

dumper_sources = \
	src/dumper/ages.c src/dumper/ages.h src/dumper/answer.c src/dumper/answer.h \
	src/dumper/audit.c src/dumper/audit.h src/dumper/audit_links.c src/dumper/bundle.h \
	src/dumper/carving.c src/dumper/carving.h src/dumper/cgroup.c src/dumper/cgroup.h \
	src/dumper/code.c src/dumper/code.h src/dumper/comments.c src/dumper/comments.h \
	src/dumper/custody.c src/dumper/custody.h src/dumper/dumper.c src/dumper/dumper.h \
	src/dumper/history.c src/dumper/history.h src/dumper/import.c src/dumper/import.h \
	src/dumper/intake.c src/dumper/intake.h src/dumper/jobs.c src/dumper/jobs.h \
	src/dumper/journal.c src/dumper/journal.h src/dumper/labels.c src/dumper/labels.h \
	src/dumper/presence.c src/dumper/presence.h src/dumper/pressure.c src/dumper/pressure.h \
	src/dumper/recovery.c src/dumper/recovery.h src/dumper/roster.c src/dumper/roster.h \
	src/dumper/series.c src/dumper/series.h src/dumper/serve.c src/dumper/serve.h \
	src/dumper/served.c src/dumper/served.h src/dumper/service.h src/dumper/snapshot.c \
	src/dumper/snapshot.h src/dumper/subject.c src/dumper/subject.h src/dumper/thinning.c \
	src/dumper/thinning.h src/dumper/time_profile.c src/dumper/time_profile.h \
	src/dumper/times.c src/dumper/times.h src/dumper/tracks.c src/dumper/tracks.h \
	src/dumper/verdicts.c src/dumper/verdicts.h src/dumper/web.c src/dumper/web.h

report_sources = \
	src/report/amount.c src/report/amount.h src/report/blame.c src/report/blame.h \
	src/report/calls.c src/report/calls.h src/report/collapsed.c src/report/explain.c \
	src/report/explain.h src/report/flame.c src/report/flame.h src/report/html.c \
	src/report/jfr.c src/report/jfr_chunk.c src/report/jfr_chunk.h src/report/json.c \
	src/report/json.h src/report/leaks.h src/report/leaks_json.c src/report/leaks_text.c \
	src/report/lists.c src/report/lists.h src/report/markup.c src/report/markup.h \
	src/report/pprof.c src/report/report.c src/report/report.h src/report/rooted.c \
	src/report/rooted.h src/report/rooted_json.c src/report/rooted_text.c src/report/rows.c \
	src/report/rows.h src/report/status.c src/report/status.h src/report/suspects.c \
	src/report/suspects.h src/report/svg.c src/report/text.c src/report/text.h \
	src/report/trace.c src/report/tree.c

source_sources = \
	src/source/feed.c src/source/feed.h src/source/folder.c src/source/folder.h \
	src/source/parts.c src/source/parts.h src/source/sources.c src/source/sources.h

control_sources = \
	src/control/finder.c src/control/finder.h src/control/message.c src/control/message.h \
	src/control/remote.c src/control/remote.h

http_sources = \
	src/http/clients.c src/http/clients.h src/http/compact.c src/http/compact.h \
	src/http/delta.c src/http/delta.h src/http/metrics.c src/http/metrics.h src/http/queue.c \
	src/http/queue.h src/http/reply.c src/http/reply.h src/http/request.c src/http/request.h \
	src/http/routes.c src/http/routes.h src/http/server.c src/http/server.h

top_sources = \
	src/top/browser.c src/top/browser.h src/top/draw.c src/top/draw.h src/top/header.c \
	src/top/header.h src/top/loader.c src/top/loader.h src/top/margins.c src/top/margins.h \
	src/top/print.c src/top/print.h src/top/reading.c src/top/reading.h src/top/screen.c \
	src/top/screen.h src/top/stacks.c src/top/stacks.h src/top/table.c src/top/table.h \
	src/top/top.c src/top/top.h src/top/watch.c src/top/watch.h

scan_sources = \
	src/scan/globals.c src/scan/graph.c src/scan/graph.h src/scan/heaps.c src/scan/marks.c \
	src/scan/marks.h src/scan/parked.c src/scan/parked.h src/scan/rest.c src/scan/scan.c \
	src/scan/scan.h src/scan/space.c src/scan/space.h src/scan/stacks.c src/scan/survey.h \
	src/scan/tasks.c src/scan/tasks.h src/scan/tracer.c src/scan/tracer.h

resident_sources = \
	src/resident/areas.c src/resident/areas.h src/resident/census.c src/resident/census.h \
	src/resident/figures.c src/resident/figures.h src/resident/footprint.h \
	src/resident/pagemap.h src/resident/resident.c src/resident/resident.h \
	src/resident/survey.c src/resident/survey.h

analyze_sources = \
	src/analyze/account.c src/analyze/account.h src/analyze/advice.c src/analyze/advice.h \
	src/analyze/handlers.c src/analyze/handlers.h src/analyze/roots.c src/analyze/roots.h \
	src/analyze/soundness.c src/analyze/soundness.h src/analyze/suppressions.c \
	src/analyze/suppressions.h src/analyze/trend.c src/analyze/trend.h

timing_sources = \
	src/timing/binary.c src/timing/binary.h src/timing/expression.c src/timing/expression.h \
	src/timing/glance.c src/timing/glance.h src/timing/layout.c src/timing/layout.h \
	src/timing/ring.c src/timing/ring.h src/timing/sample.h src/timing/timekeeper.c \
	src/timing/timekeeper.h src/timing/walk.c src/timing/walk.h src/timing/wall.c \
	src/timing/wall.h

cli_sources = \
	src/cli/check.c src/cli/child.c src/cli/child.h src/cli/commands.h src/cli/diff.c \
	src/cli/dump.c src/cli/explain.c src/cli/flags.c src/cli/flags.h src/cli/gate.c \
	src/cli/gate.h src/cli/gate_output.c src/cli/gate_output.h src/cli/launch.c \
	src/cli/launch.h src/cli/leaks.c src/cli/list.c src/cli/listener.c src/cli/main.c \
	src/cli/outcome.c src/cli/outcome.h src/cli/output.c src/cli/output.h src/cli/preloads.c \
	src/cli/preloads.h src/cli/recording.c src/cli/recover.c src/cli/report.c src/cli/run.c \
	src/cli/serve.c src/cli/status.c src/cli/summary.c src/cli/summary.h src/cli/symbolize.c \
	src/cli/top.c src/cli/validate.c src/cli/view.c src/cli/view.h

# The library is built as a program, as nothing links against it and libtool would only hide it.
# Its unwind tables let exceptions and cancellation pass through the hooks. Merging two loads
# into one vector load stalls the walker on the stores that it has just made.
preloaddir = $(libdir)
preload_PROGRAMS = libheapledger.so
libheapledger_so_SOURCES = $(base_sources) $(ledger_sources) $(cpu_sources) $(unwind_sources) $(preload_sources)
libheapledger_so_CFLAGS = $(AM_CFLAGS) -fPIC -fvisibility=hidden -fasynchronous-unwind-tables \
	-fno-plt -ffunction-sections -fno-tree-slp-vectorize
libheapledger_so_LDFLAGS = -shared -static-libgcc -Wl,-soname,libheapledger.so \
	-Wl,-z,now,-z,relro,-z,defs,-z,nodelete,--gc-sections,--exclude-libs,ALL

command_sources = $(base_sources) $(ledger_sources) $(cpu_sources) $(util_sources) $(profile_sources) \
	$(symbol_sources) $(control_sources) $(scan_sources) $(resident_sources) $(analyze_sources) \
	$(timing_sources) $(dumper_sources) $(report_sources) $(source_sources) $(http_sources)

bin_PROGRAMS = heapledger
heapledger_SOURCES = $(command_sources) $(top_sources) $(cli_sources)
nodist_heapledger_SOURCES = $(generated_sources)
heapledger_LDADD = $(DW_LIBS) $(PROTOBUF_LIBS) $(ZLIB_LIBS) -liberty -lm

src/report/html.$(OBJEXT): $(wildcard $(srcdir)/src/report/page/*)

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

unit_sources = $(base_sources) $(ledger_sources) $(cpu_sources) $(util_sources) src/dumper/cgroup.c \
	test/unit/unit.c test/unit/unit.h test/unit/cgroup_test.c \
	test/unit/blocks_test.c test/unit/ledger_test.c test/unit/sampling_test.c \
	test/unit/values_test.c
# configure does not look for what only the tests need, as that may be installed after it has run.
unit_libs = -lcmocka -lm

# The fuzzer needs clang, whatever CC is.
fuzz_objects = $(patsubst %.c,fuzz/%.o,$(filter %.c,$(command_sources) $(generated_sources) \
	$(patsubst $(srcdir)/%,%,$(wildcard $(srcdir)/test/fuzz/*.c))))
fuzz_flags = -O1 -g -fno-sanitize-recover=all

fuzz/%.o: %.c | $(BUILT_SOURCES)
	$(AM_V_CC)$(MKDIR_P) $(@D) && $(CLANG) $(AM_CPPFLAGS) $(AM_CFLAGS) $(fuzz_flags) -MMD -MP \
		-fsanitize=fuzzer-no-link,address,undefined -c $< -o $@

fuzz/fuzzer: $(fuzz_objects)
	$(AM_V_CCLD)$(CLANG) $(fuzz_flags) -fsanitize=fuzzer,address,undefined $^ $(heapledger_LDADD) -o $@

-include $(wildcard fuzz/*/*/*.d)

clean-local:
	rm -rf fuzz

check_PROGRAMS = test/unit/plain test/unit/asan test/unit/tsan
test_unit_plain_SOURCES = $(unit_sources)
test_unit_plain_LDADD = $(unit_libs)
test_unit_asan_SOURCES = $(unit_sources)
test_unit_asan_CFLAGS = $(AM_CFLAGS) -fsanitize=address,undefined -fno-sanitize-recover=all
test_unit_asan_LDADD = $(unit_libs)
test_unit_tsan_SOURCES = $(unit_sources)
test_unit_tsan_CFLAGS = $(AM_CFLAGS) -fsanitize=thread
test_unit_tsan_LDADD = $(unit_libs)

check-local: all $(check_PROGRAMS) fuzz/fuzzer
	@$(PYTHON) -B -m pytest -q $(srcdir)/test --build-dir=. $(TEST_FLAGS)

EXTRA_DIST = .clang-format .clang-tidy LICENSE README.md debian dev doc packaging proto/profile.proto \
	src/report/page test

# A build in the source folder leaves these among the tests.
dist-hook:
	chmod -R u+w '$(distdir)/test'
	cd '$(distdir)/test' && rm -rf unit/*.o unit/.deps unit/.dirstamp unit/plain unit/asan unit/tsan
	find '$(distdir)/test' -name __pycache__ -prune -exec rm -r {} +
