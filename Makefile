# The everyday commands. CMake does the building.

JOBS ?= $(shell nproc)

# $(call configure,FOLDER,FLAGS)
configure = cmake -S . -B $(1) -G Ninja --log-level=WARNING $(2) >/dev/null
ctest = ctest --test-dir $(1) -j $(JOBS) --output-on-failure --no-tests=error

.PHONY: all demo develop test test-asan test-tsan lint format clean

# build/tally and the libraries, optimised.
all:
	@scripts/setup build
	@$(call configure,build)
	@cmake --build build

# A narrated example, on a store that is gone afterwards.
demo: all
	@cmake --build build --target demo
	@echo
	@build/examples/demo memory:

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

lint format:
	@scripts/setup lint
	@$(call configure,build,-DTALLY_DEVELOP=ON)
	@scripts/lint $(if $(filter format,$@),--fix)

clean:
	rm -rf build

comma := ,
