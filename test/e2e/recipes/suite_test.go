//go:build e2e

// Package recipes_test runs examples/recipes, unchanged, on two real pods. CI leaves it out: use `make test-recipes`.
package recipes_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

func TestRecipes(t *testing.T) {
	scenario.Suite(cluster.Options{Real: true, SharedStorage: true, ElasticJobSet: true, Environments: []string{"launchers"}}, scenario.BuildCLI)
	RegisterFailHandler(Fail)
	RunSpecs(t, "Recipes", Label("recipes"))
}
