package kube

import (
	"slices"

	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/cache"
)

// Namespaces are the namespaces whose jobs the controller runs. If there are none, it runs those of all namespaces.
type Namespaces []string

// All reports whether the controller sees the whole cluster.
func (n Namespaces) All() bool { return len(n) == 0 }

// Has reports whether the controller runs this namespace's jobs.
func (n Namespaces) Has(namespace string) bool { return n.All() || slices.Contains(n, namespace) }

// ForCache returns the DefaultNamespaces of a cache. Kinds that have no namespace are cached whole either way.
func (n Namespaces) ForCache() map[string]cache.Config {
	if n.All() {
		return nil
	}
	return lo.SliceToMap(n, func(name string) (string, cache.Config) { return name, cache.Config{} })
}
