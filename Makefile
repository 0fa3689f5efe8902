# The everyday commands. CMake does the building.

JOBS ?= $(shell nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)
PREFIX ?= /usr/local
SEED ?= 1
RUNS ?= 1000

# WITHOUT="sql server" leaves parts out, in a build folder of its own.
parts := embedded dynamodb sql server cli
ifneq ($(filter-out $(parts),$(WITHOUT)),)
$(error WITHOUT takes any of: $(parts))
endif
folder := build$(if $(WITHOUT),/without$(shell printf -- -%s $(sort $(WITHOUT))))
left_out := $(patsubst %,-DTALLY_WITH_%=OFF,$(shell echo $(WITHOUT) | tr a-z A-Z))

# $(call configure,FOLDER,FLAGS)
configure = cmake -S . -B $(1) -G Ninja --log-level=WARNING $(2) >/dev/null

# Tests often wait, so one more runs than there are cores. SKIP=REGEX leaves some out.
ctest = ctest --test-dir $(1) -j $$(($(JOBS) + 1)) --timeout 600 --output-on-failure \
	--no-tests=error $(if $(SKIP),-E '$(SKIP)')

.PHONY: all install package demo develop test test-asan test-tsan fuzz bench sim lint format clean
.PHONY: dist dist-check function

# build/tally and the libraries, optimised.
all:
	@scripts/setup build
	@$(call configure,$(folder),$(left_out))
	@cmake --build $(folder)

prefix = $(if $(filter /% ~/%,$(firstword $(PREFIX))),,$(CURDIR)/)$(patsubst ~/%,$(HOME)/%,$(PREFIX))

# The loader finds a library in the system's own folders only through its cache.
install: all
	@cmake --install $(folder) --prefix "$(prefix)"
	@$(if $(DESTDIR),,$(if $(filter /usr /usr/local,$(PREFIX:/=)),ldconfig 2>/dev/null || true))

# A .deb, in the build folder.
package: all
	@cd $(folder) && cpack

# The self-contained packages, in build/dist. PLATFORMS="linux-arm64" picks some.
dist:
	@scripts/setup dist
	@.venv/bin/python -B packaging/dist/release.py $(PLATFORMS)

# Tests what `make dist` left. ONLY=EXPRESSION picks tests, as pytest's -k does.
dist-check:
	@scripts/setup dist
	@PYTHONPATH=$(CURDIR)/packaging/dist:$(CURDIR)/test/install PYTHONDONTWRITEBYTECODE=1 \
		scripts/with-ministack scripts/with-postgres \
		.venv/bin/python -m pytest -q -rs -p no:cacheprovider test/dist -k '$(ONLY)'

# build/function.zip: the C files in SOURCES as a Lambda function, for ARCH (x86_64 or arm64).
function:
	@scripts/setup dist
	@.venv/bin/python -B packaging/dist/function.py $(or $(ARCH),x86_64) build/function.zip $(SOURCES)

# A narrated example, on a new store that is left for the console to show.
demo: all
	@cmake --build build --target demo
	@echo
	@rm -f build/demo.db build/demo.db-*
	@build/examples/demo build/demo.db
	@printf '\nTo see these events in the console, run this and open http://127.0.0.1:8470/\n\n'
	@printf '   build/tally serve --store build/demo.db\n'

# The same as `all`, with tests, examples and benchmarks.
develop:
	@scripts/setup test
	@$(call configure,build,-DTALLY_DEVELOP=ON)
	@cmake --build build

test: develop
	@$(call ctest,build)

test-asan:
	@scripts/setup test
	@$(call configure,build/asan,-DTALLY_DEVELOP=ON -DTALLY_SANITIZE=address$(comma)undefined)
	@cmake --build build/asan
	@$(call ctest,build/asan) -LE plain

test-tsan:
	@scripts/setup test
	@$(call configure,build/tsan,-DTALLY_DEVELOP=ON -DTALLY_SANITIZE=thread)
	@cmake --build build/tsan
	@$(call ctest,build/tsan) -L threads

# Each target of test/fuzz, or those in TARGETS, under libFuzzer for SECONDS.
fuzz:
	@scripts/setup test
	@$(call configure,build/fuzz,-DTALLY_DEVELOP=ON -DCMAKE_C_COMPILER=clang \
		-DTALLY_SANITIZE=address$(comma)undefined$(comma)fuzzer-no-link)
	@cmake --build build/fuzz --target fuzzers
	@test/fuzz/run build/fuzz $(or $(SECONDS),300) $(TARGETS)

# Tally beside its peers, on the disk of TMPDIR. ONLY="embedded server" picks sections.
bench: develop
	@scripts/setup bench
	@AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test AWS_EC2_METADATA_DISABLED=true \
		scripts/with-postgres .venv/bin/python -B bench/run/main.py build $(ONLY)

# The DynamoDB engine under simulated faults: RUNS seeds from SEED on. TRACE=1 shows every request.
sim:
	@scripts/setup test
	@$(call configure,build,-DTALLY_DEVELOP=ON)
	@cmake --build build --target simulator
	@build/test/sim/simulator $(SEED) $(RUNS) $(if $(TRACE),trace)

lint format:
	@scripts/setup lint
	@$(call configure,build,-DTALLY_DEVELOP=ON)
	@scripts/lint $(if $(filter format,$@),--fix)

clean:
	rm -rf build

comma := ,
