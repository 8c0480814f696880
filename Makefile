TRAINYARD_CACHE ?= $(HOME)/.cache/trainyard
BIN := $(TRAINYARD_CACHE)/bin
SDK_PYTHON := $(TRAINYARD_CACHE)/tools/sdk/bin/python

export TRAINYARD_CACHE
export PATH := $(BIN):$(PATH)
export CGO_ENABLED := 0
# Cloud SDKs would otherwise ask a metadata address for credentials.
export AWS_EC2_METADATA_DISABLED := true
export NO_GCE_CHECK := true
# The linter's cache is keyed by content and holds absolute paths, so checkouts must not share one.
export GOLANGCI_LINT_CACHE := $(TRAINYARD_CACHE)/golangci-lint$(CURDIR)
# Tests run in their own folders.
override TRAINYARD_LOGS := $(abspath $(TRAINYARD_LOGS))
export TRAINYARD_LOGS

# Specs mostly wait, so LANES suites run at a time, the longest first, each in PROCS processes.
LANES ?= 2
PROCS ?= 4
SUITES ?= kueue chaos $(filter-out kueue chaos gangs multikueue release,$(notdir $(wildcard test/integration/*))) cluster
# The suite torch gets the machine to itself, because its stall and node timeouts are short.
E2E_SUITES ?= frameworks $(filter-out frameworks endings recipes upgrade dist,$(notdir $(wildcard test/e2e/*))) cluster
IN_LANES = $(MAKE) --no-print-directory --keep-going --jobs=$(LANES) --output-sync no-suite
# Extra flags for Ginkgo, such as GINKGO_FLAGS=--focus=suspend.
GINKGO_FLAGS ?=
# The end-to-end specs to run, by Ginkgo label. E2E_LABELS= runs all, and a suite installs what else it then needs.
E2E_LABELS ?= !jax && !xgboost && !mpi && !deepspeed && !launchers && !long
GINKGO := go run github.com/onsi/ginkgo/v2/ginkgo --keep-going --fail-on-pending $(GINKGO_FLAGS)

.PHONY: help
help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-18s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

.PHONY: demo
demo: need-go ## Train a model on a throw-away local cluster (real pods as root, else simulated ones)
	@hack/demo.sh

.PHONY: cluster-up
cluster-up: need-go ## Start a local cluster with Trainyard and leave it running (options: CLUSTER_FLAGS)
	@hack/playground.sh $(CLUSTER_FLAGS)

.PHONY: cluster-down
cluster-down: ## Remove that cluster
	@hack/cluster.sh down

.PHONY: build
build: need-go ## Build the programs into bin/
	go build -o bin/ ./cmd/...

.PHONY: image
image: need-go ## Build the image for amd64 and arm64 into dist/image.tar, with no Docker (options: IMAGE, ARCH, VERSION)
	@hack/image.sh --tarball dist/image.tar $(IMAGE)

.PHONY: image-push
image-push: need-go ## Build the image for amd64 and arm64, and push it as IMAGE=REGISTRY/NAME:TAG (options: ARCH, VERSION)
	@hack/image.sh --push $(IMAGE)

.PHONY: dist
dist: need-go ## Build the command line's archives, the chart and the wheel into dist/ (options: PLATFORMS, VERSION)
	@hack/dist.sh $(PLATFORMS)

.PHONY: wheel
wheel: ## Build the Python SDK's wheel into dist/ (options: VERSION)
	@hack/wheel.sh

.PHONY: generate
generate: need-go ## Regenerate the deep-copy code, the CRDs and docs/api.md
	@hack/generate.sh

.PHONY: test
test: test-unit test-python test-integration ## Run every test that needs no root

.PHONY: test-unit
test-unit: need-go ## Run the tests that need no cluster
	go test ./pkg/... ./internal/... ./cmd/... ./manifests/... ./examples/...
	go test -C hack/image ./...
	go test -C test/gitops -count=1 ./...

.PHONY: test-python
test-python: ## Run the Python SDK's tests that need no cluster
	@hack/tools.sh sdk
	cd sdk/python && PYTHONPATH=$(CURDIR)/sdk/python/src $(SDK_PYTHON) -m pytest --quiet

.PHONY: test-integration
test-integration: need-go ## Run the tests against a real control plane with simulated nodes (options: KUBERNETES_VERSION, JOBSET_VERSION, KUEUE_VERSION)
	@hack/tools.sh kubernetes jobset kwok kueue helm prometheus sdk
	@$(IN_LANES) $(SUITES:%=suite-%)

# Keeps an empty list of suites from meaning the default target.
no-suite:
	@:

suite-%:
	$(GINKGO) --procs=$(PROCS) ./test/integration/$*

suite-chaos suite-recovery: GINKGO += --label-filter='!long'

suite-cluster:
	go test -count=1 -parallel=8 ./test/cluster

.PHONY: test-chaos
test-chaos: need-go ## Run test-chaos-stories, the other chaos specs, and the long specs of recovery (options: SEEDS)
	@$(MAKE) --no-print-directory --keep-going chaos-specs long-recovery-specs test-chaos-stories

# "h" after a seed restarts the API server every 40 s. Those take the longest, so they come first.
SEEDS ?= 7h 8h 9h 10h 1 2 3 4 5 6
.PHONY: test-chaos-stories
test-chaos-stories: chaos-tools ## Run 200 jobs for each seed while the controller and the cluster keep failing (options: SEEDS)
	@$(IN_LANES) $(SEEDS:%=chaos-seed-%)

# Ginkgo's own command would build every seed's program at the same path.
chaos-seed-%:
	TRAINYARD_LOGS=$(TRAINYARD_LOGS:%=%/seed-$*) go test -count=1 -timeout=0 -v ./test/integration/chaos \
		-ginkgo.v -ginkgo.timeout=3h -ginkgo.label-filter=stories -jobs=200 -chaos-seed=$(*:h=) $(if $(filter %h,$*),-harsh)

chaos-specs: chaos-tools
	$(GINKGO) --label-filter='!stories' ./test/integration/chaos

long-recovery-specs: chaos-tools
	$(GINKGO) --procs=$(PROCS) --label-filter=long ./test/integration/recovery

chaos-tools: need-go
	@hack/tools.sh kubernetes jobset kwok kueue

GANG_LABELS ?= !long
.PHONY: test-gangs
test-gangs: need-go ## Run jobs under the real Coscheduling and Volcano (their first build takes minutes; options: GANG_LABELS)
	@hack/tools.sh kubernetes jobset kwok gang-schedulers coscheduling-crds volcano-crds
	$(GINKGO) --procs=$(PROCS) --label-filter='$(GANG_LABELS)' ./test/integration/gangs

.PHONY: test-multikueue
test-multikueue: need-go ## Run jobs through MultiKueue, from a manager cluster to two workers
	@hack/tools.sh kubernetes jobset kwok kueue
	$(GINKGO) ./test/integration/multikueue

.PHONY: test-chart
test-chart: need-go ## Install, upgrade and uninstall the chart with each of its larger options
	@hack/tools.sh kubernetes jobset kwok kueue helm cert-manager-crds
	$(GINKGO) ./test/integration/release

.PHONY: test-fuzz
test-fuzz: export TRAINYARD_FUZZ_FINDS := $(TRAINYARD_CACHE)/fuzz-finds
test-fuzz: FUZZ = -run=^$$ -fuzztime=$(or $(FUZZTIME),1m) -fuzzminimizetime=10x -fuzz
test-fuzz: need-go ## Fuzz the parsers and the chain, and give JobSet's webhook all that they accept (options: FUZZTIME)
	rm -rf "$$TRAINYARD_FUZZ_FINDS" && mkdir -p "$$TRAINYARD_FUZZ_FINDS"
	go test ./internal/storage/uri $(FUZZ) FuzzParse
	go test ./internal/plaintext $(FUZZ) FuzzNoControl
	go test ./internal/agent/protocol $(FUZZ) FuzzReport
	go test ./internal/agent/protocol $(FUZZ) FuzzEnding
	go test ./internal/agent/rpc $(FUZZ) FuzzLines
	go test ./internal/agent/evidence $(FUZZ) FuzzEvidence
	go test ./internal/agent/progress $(FUZZ) FuzzAccepted
	go test ./internal/controller/agents $(FUZZ) FuzzToken
	go test ./internal/convert $(FUZZ) FuzzConvert
	go test ./pkg/plugins $(FUZZ) FuzzChain
	$(GINKGO) -v --label-filter=fuzz ./test/integration/accepted

.PHONY: test-e2e
test-e2e: need-go ## Run the tests with real pods (needs root)
	@[ "$$(id -u)" = 0 ] || { echo "error: real pods need root; \"make test\" needs none" >&2; exit 1; }
	@hack/tools.sh kubernetes jobset kueue helm node torch seaweedfs paddle paddle-2 etcd tensorflow wheels sdk
	@$(IN_LANES) $(patsubst %,e2e-%,$(filter-out torch,$(E2E_SUITES)))
	@$(if $(filter torch,$(E2E_SUITES)),$(MAKE) --no-print-directory e2e-torch)

.PHONY: test-launchers
test-launchers: need-go ## Start Trainer and Lightning under python, accelerate and deepspeed, on real pods (needs root)
	@hack/tools.sh kubernetes jobset node torch launchers
	$(GINKGO) --tags=e2e --procs=2 --timeout=2h ./test/e2e/launchers

.PHONY: test-recipes
test-recipes: need-go ## Kill, signal, evict and suspend each of examples/recipes, on real pods (needs root)
	@hack/tools.sh kubernetes jobset node launchers
	$(GINKGO) --tags=e2e ./test/e2e/recipes

.PHONY: test-agent
test-agent: need-go ## Run all of the agent's specs on real pods, also those that CI leaves out (needs root)
	@hack/tools.sh kubernetes jobset node torch launchers
	$(GINKGO) --tags=e2e --procs=2 --timeout=2h ./test/e2e/agent

.PHONY: test-recovery
test-recovery: need-go ## Put real pods of every runtime through every step of recovery, also what CI leaves out (needs root)
	@hack/tools.sh kubernetes jobset node torch tensorflow jax xgboost mpi paddle paddle-2 etcd
	$(GINKGO) --tags=e2e --procs=2 --timeout=2h ./test/e2e/recovery
	$(GINKGO) --tags=e2e --procs=2 --timeout=2h --label-filter=recovery ./test/e2e/frameworks

.PHONY: test-upgrade
test-upgrade: need-go ## Upgrade from the last release under jobs in many phases, on real pods (needs root, and Git's history)
	@hack/tools.sh kubernetes jobset kueue helm node torch mpi
	$(GINKGO) --tags=e2e ./test/e2e/upgrade

.PHONY: test-dist
test-dist: need-go ## Make a release, install each part of it away from the checkout, and run jobs with them (needs root)
	@hack/tools.sh kubernetes jobset helm node torch sdk
	$(GINKGO) --tags=e2e ./test/e2e/dist

.PHONY: test-endings
test-endings: need-go ## End real pods in every way that a kubelet can (needs root; RECORD=1 rewrites the recordings)
	@hack/tools.sh kubernetes jobset node
	$(GINKGO) --tags=e2e ./test/e2e/endings $(if $(RECORD),-- --record-endings)

.PHONY: test-trainer
test-trainer: need-go ## Check the converter's recording against the real Kubeflow Trainer (RECORD=1 rewrites it)
	@hack/tools.sh kubernetes jobset kwok peer
	go test -count=1 -tags=e2e ./internal/convert -run TestRecordingIsWhatTrainerBuilds $(if $(RECORD),-update)

e2e-frameworks e2e-agent e2e-recovery: E2E_PROCS = 2
e2e-%:
	$(GINKGO) --tags=e2e --procs=$(or $(E2E_PROCS),1) --label-filter='$(E2E_LABELS)' ./test/e2e/$*

e2e-cluster:
	go test -count=1 -parallel=8 -tags=e2e -run=Real ./test/cluster

.PHONY: bench
bench: need-go ## Measure the controller's cost beside Kubeflow Trainer's, and then the agent's (options: BENCH_FLAGS)
	go run -tags=benchmark ./test/benchmark/scale $(BENCH_FLAGS)
	go run -tags=benchmark ./test/benchmark/agent $(BENCH_FLAGS)

.PHONY: bench-agent
bench-agent: need-go ## Measure only the agent's cost (real pods need root; options: BENCH_FLAGS)
	go run -tags=benchmark ./test/benchmark/agent $(BENCH_FLAGS)

.PHONY: bench-elastic
bench-elastic: need-go ## Compare elastic jobs with fixed ones, and redraw docs/elastic.svg (options: BENCH_FLAGS)
	go run -tags=benchmark ./test/benchmark/elastic $(or $(BENCH_FLAGS),-plot=docs/elastic.svg)

.PHONY: bench-recovery
bench-recovery: need-go ## Time recovery from faults beside Kubeflow Trainer's (needs root; options: BENCH_FLAGS)
	go run -tags=benchmark ./test/benchmark/recovery $(BENCH_FLAGS)

.PHONY: bench-cp
bench-cp: need-go ## Measure the time and the memory of `trainyard cp` for a 5 GiB file (needs root and 15 GiB of disk; options: BENCH_FLAGS)
	go run -tags=benchmark ./test/benchmark/cp $(BENCH_FLAGS)

.PHONY: bench-input
bench-input: need-go ## Measure what the command line spends on hostile files, and on large ones
	go test -run='^$$' -bench='Refusal|Growth' -benchtime=1x ./pkg/cli

.PHONY: verify
verify: verify-generated verify-go verify-shell verify-python ## Run the linters, and check that generated files are current

.PHONY: verify-generated
verify-generated: need-go
	@hack/generate.sh --check
	go mod tidy -diff
	go mod tidy -C hack/image -diff
	go mod tidy -C test/gitops -diff

.PHONY: verify-go
verify-go: need-go
	@hack/tools.sh golangci-lint
	go vet -tags=e2e,benchmark ./...
	$(BIN)/golangci-lint run
	cd hack/image && go vet ./... && $(BIN)/golangci-lint run
	cd test/gitops && go vet ./... && $(BIN)/golangci-lint run

.PHONY: verify-shell
verify-shell:
	@hack/tools.sh shellcheck
	find . -name '*.sh' -not -path './.git/*' -exec $(BIN)/shellcheck --external-sources .ci/run {} +

# Examples share file names such as train.py, so mypy takes them one at a time. The SDK is one package, with Kubeflow's types.
.PHONY: verify-python
verify-python:
	@hack/tools.sh ruff mypy sdk
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/ruff check --show-files | grep '\.py$$' | grep -vF '$(CURDIR)/sdk/python/' | xargs -r -d '\n' -n 1 $(BIN)/mypy
	cd sdk/python && $(BIN)/mypy --python-executable $(SDK_PYTHON)

.PHONY: vulncheck
vulncheck: need-go ## Look for known vulnerabilities that the programs can reach (options: VULNDB, a database's URL)
	@hack/tools.sh govulncheck
	$(BIN)/govulncheck -db $(or $(VULNDB),https://vuln.go.dev) ./cmd/...

.PHONY: need-go
need-go:
	@command -v go >/dev/null || { echo "error: go is not installed: see https://go.dev/doc/install" >&2; exit 1; }
