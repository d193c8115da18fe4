# The benchmarks. CASES picks some of them: make bench CASES='launch init'

.PHONY: bench

bench: all static $(TEST_PROGRAMS)
	tests/stage $(BUILD) $(CURDIR)/tests/bench/bench.py $(CASES)
