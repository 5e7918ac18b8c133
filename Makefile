# Each target first sets up what it needs: an environment in .conda/, and the op built in it.

ENV_FILE ?= environment.yml
CONDA ?= $(or $(MAMBA_EXE),$(shell command -v micromamba || command -v mamba || command -v conda),$(CONDA_EXE))
IN_ENV = CONDA_PREFIX="$(CURDIR)/.conda" PATH="$(CURDIR)/.conda/bin:$$PATH" PYTHONNOUSERSITE=1

define create_environment
	@test -n "$(CONDA)" || { echo "Install micromamba, mamba or conda first." >&2; exit 1; }
	rm -rf "$(@D)"
	"$(CONDA)" env create --quiet --yes --prefix "$(CURDIR)/$(@D)" --file "$<"
	touch $@
endef

define create_bare_python
	rm -rf "$(@D)"
	"$(CONDA)" create --quiet --yes --prefix "$(CURDIR)/$(@D)" --override-channels \
	    --channel conda-forge "python=$(1)"
	touch $@
endef

.PHONY: demo export-nano test test-slow lint check-install check-plain-install check-runtime check-transformers parity env

demo: env
	$(IN_ENV) scarf-detr demo --output output/demo

# The bundled export must be remade whenever scarf-nano's weights, thresholds or graph change.
export-nano: env
	$(IN_ENV) scarf-detr export --size 416x320 --letterbox --force \
	    --output projects/ScarfDETR/scarf_runtime/zoo/scarf-nano.onnx

# The files go in their own order, which starts with the longest.
test: env
	$(IN_ENV) OMP_NUM_THREADS=1 python -m pytest --numprocesses auto --maxprocesses 4 \
	    --dist loadfile --no-loadscope-reorder

test-slow: env
	$(IN_ENV) python -m pytest -m slow

lint: env
	$(IN_ENV) ruff check .
	$(IN_ENV) ruff format --check .
	$(IN_ENV) mypy

# FROM is wheel, sdist or git.
check-install: env
	$(IN_ENV) tools/check_install.sh $(or $(FROM),wheel)

check-plain-install: .conda-latest/.created
	PATH="$(CURDIR)/.conda-latest/bin:$$PATH" tools/check_plain_install.sh

check-runtime: .conda-rig/.created
	PATH="$(CURDIR)/.conda-rig/bin:$$PATH" tools/check_runtime.sh

# K chooses among the tests, as pytest's -k does.
check-transformers: check-transformers-OLDEST check-transformers-NEWEST

check-transformers-%: env
	$(IN_ENV) tools/check_transformers.sh $* -k "$(K)"

# Align-DETR and Co-DINO are not in MMDetection's package: add MMDETECTION=<a checkout of v3.3.0>.
parity: env .conda-mmdet/.created
	rm -rf build/parity
	PYTHONPATH=tools .conda-mmdet/bin/python -m parity.reference build/parity $(if $(MMDETECTION),--repository "$(MMDETECTION)")
	PYTHONPATH=tools $(IN_ENV) python -m parity.compare build/parity

env: .conda/.installed

.conda/.created: $(ENV_FILE)
	$(create_environment)

.conda-mmdet/.created: tools/parity/environment.yml
	$(create_environment)

.conda-nvcc/.created: .ci/nvcc.yml
	$(create_environment)

# Bare Pythons, as on a rig's computer. ONNX Runtime has no build for the latest one.
.conda-rig/.created: .python-version
	$(call create_bare_python,$$(cat $<))

.conda-latest/.created:
	$(call create_bare_python,3.15)

.conda/.installed: .conda/.created setup.py pyproject.toml $(wildcard csrc/*.* csrc/*/*.*)
	$(IN_ENV) python -m pip install --quiet --no-build-isolation --no-deps --editable .
	touch $@
