version: "2"
run:
  build-tags: [e2e, benchmark]
  # Another checkout may be linting at the same time.
  allow-parallel-runners: true
linters:
  default: standard
  enable:
  - bodyclose
  - copyloopvar
  - depguard
  - errorlint
  - forbidigo
  - ginkgolinter
  - gocritic
  - intrange
  - misspell
  - nilerr
  - nolintlint
  - unconvert
  - unparam
  - usestdlibvars
  - wastedassign
  settings:
    # These two keep the pure packages pure. The exclusions below say which packages those are.
    depguard:
      rules:
        pure:
          deny:
          - {pkg: k8s.io/client-go, desc: a pure package has no client}
          - {pkg: sigs.k8s.io/controller-runtime, desc: a pure package has no client}
          - {pkg: github.com/trainyard-dev/trainyard/internal/controller, desc: a pure package has no client}
          - {pkg: net/http, desc: a pure package has no client}
          - {pkg: os, desc: a pure package does no I/O}
          - {pkg: k8s.io/utils/clock, desc: a pure package is given the time}
          - {pkg: math/rand, desc: a pure package has no randomness}
          - {pkg: crypto/rand, desc: a pure package has no randomness}
    forbidigo:
      analyze-types: true
      forbid:
      - {pattern: '^time\.(Now|Since|Until|After|AfterFunc|Sleep|Tick|NewTicker|NewTimer)$', msg: a pure package is given the time}
      - {pattern: '\.Now(Micro)?$', pkg: ^k8s.io/apimachinery/pkg/apis/meta/v1$, msg: a pure package is given the time}
    nolintlint: {require-explanation: true, require-specific: true}
    staticcheck:
      dot-import-whitelist: [github.com/onsi/ginkgo/v2, github.com/onsi/gomega, github.com/onsi/gomega/gstruct]
  exclusions:
    presets: [std-error-handling]
    rules:
    - linters: [depguard, forbidigo]
      path-except: ^(pkg/(framework|lifecycle|plan|plugins)|internal/(autoscaler|cause|decision|explain|limits|nextstart|observed|podenv|policy|quantity|queue|workspace))/
    - linters: [depguard, forbidigo]
      path: _test\.go$|^internal/workspace/volume/
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/trainyard-dev/trainyard]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
