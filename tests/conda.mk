# Versions of CPython and Go that Debian 12 lacks, and py-spy, from conda-forge. That takes
# micromamba, which Debian does not package: without it, the tests of these are skipped.

CONDA_PYTHONS := 3.9 3.10 3.11 3.12 3.13 3.14 3.15
CONDA_ENVIRONMENTS := $(CONDA_PYTHONS:%=python=%) py-spy=0.4 go-nocgo=1.26
CONDA := $(BUILD)/conda/installed

# Each is in $(BUILD)/conda/NAME-VERSION.
$(CONDA): tests/conda.mk
	@command -v micromamba >/dev/null || { echo "There is no micromamba: tests of other versions" \
		"of Python and Go will be skipped."; exit; }; \
	for package in $(CONDA_ENVIRONMENTS); do \
		MAMBA_ADD_PIP_AS_PYTHON_DEPENDENCY=false micromamba create --quiet --yes --no-pyc \
			--root-prefix $(abspath $(BUILD))/cache/conda --override-channels --channel conda-forge \
			--prefix $(abspath $(@D))/$$(echo $$package | tr = -) $$package || exit; \
	done; touch $@

check-system check-system-python check-system-go: $(CONDA)
