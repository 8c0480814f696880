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
  - errorlint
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
    nolintlint: {require-explanation: true, require-specific: true}
    staticcheck:
      dot-import-whitelist: [github.com/onsi/ginkgo/v2, github.com/onsi/gomega, github.com/onsi/gomega/gstruct]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/trainyard-dev/trainyard]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
