# make protocol-b             the small recipes on a simulated corpus
# make protocol-b DATA=DIR    the papers' recipes on the datasets under DIR
# The other GRIDS work alike, but those in NEED_DATA have no simulated corpus.
# OUT=DIR moves the results, and ARGS='...' passes options on.

PYTHON ?= python3
BIN := .venv/bin
FAS := $(BIN)/python -m lightning_fas
INSTALLED := .venv/.installed
DEMO := data/demo

NEED_DATA := protocol-b-celeba protocol-wcs protocol-siw-mv2
GRIDS := baselines protocol-a protocol-b protocol-limited protocol-mi protocol-oulu \
	protocol-unseen-attack $(NEED_DATA) ablation-views ablation-fusion ablation-ensemble
GRID = $(subst -,_,$(patsubst protocol-%,%,$@))
SMALL := multi_branch_small
protocol-b: SMALL := multi_branch_small, ensemble_small
protocol-limited ablation-ensemble: SMALL := ensemble_small
protocol-mi protocol-unseen-attack: SMALL := recommended_small
baselines: SMALL := ssdg_small, ssan_small, sa_fas_small, gac_fas_small, cdcn_small, \
	flip_v_small, flip_it_small, flip_mcl_small, gd_fas_small, \
	multi_branch_small, ensemble_small, recommended_small
protocol-b-celeba: NEEDS := OULU-NPU, CASIA-FASD, Replay-Attack, MSU-MFSD and CelebA-Spoof
protocol-wcs: NEEDS := FLIP's frames of WMCA, CeFA, CASIA-SURF and CelebA-Spoof
protocol-siw-mv2: NEEDS := SiW-Mv2 and its four lists

.PHONY: install test lint benchmark gpu-check demo-data dashboard picture $(GRIDS)

install: $(INSTALLED)

# FREAK is only in OpenCV's contrib wheel, which must go in last, over the plain one.
$(INSTALLED): pyproject.toml
	@test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --force-reinstall --no-deps opencv-contrib-python-headless
	@touch $@

test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(INSTALLED)
	@$(BIN)/python -m tests.benchmarks --out "$(or $(OUT),runs/benchmark)" $(ARGS)

gpu-check: $(INSTALLED)
	@$(BIN)/python -m pytest tests/gpu -v --tb=short --disable-warnings \
		--gpu-report="$(or $(OUT),runs)/gpu-check.md" $(ARGS)

demo-data: $(INSTALLED)
	@$(FAS) demo-data $(DEMO)

# The README's picture, from the simulated corpus whatever DATA and OUT say.
picture:
	@$(MAKE) --no-print-directory protocol-b DATA= OUT=
	@$(FAS) report runs/protocol-b-demo --picture docs/protocol-b-demo.png

dashboard: $(INSTALLED)
	@$(FAS) dashboard $(ARGS)

ifeq ($(DATA),)
$(NEED_DATA):
	$(error $@ needs DATA=DIR, a folder that holds $(NEEDS). See docs/benchmarks.md)
endif

$(if $(DATA),$(GRIDS),$(filter-out $(NEED_DATA),$(GRIDS))): $(INSTALLED) $(if $(DATA),,demo-data)
	@$(FAS) protocol --config $(GRID) --data.root "$(or $(DATA),$(DEMO))" \
		--run_dir "$(or $(OUT),runs/$@$(if $(DATA),,-demo))" \
		$(if $(DATA),,--recipes '[$(SMALL)]') $(ARGS)
