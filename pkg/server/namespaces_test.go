package server

import (
	"slices"
	"testing"
)

func TestParseNamespaces(t *testing.T) {
	for list, want := range map[string][]string{"": nil, "a": {"a"}, "b,a,b": {"a", "b"}} {
		if got, err := parseNamespaces(list); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q gives %q and %v, want %q", list, got, err, want)
		}
	}
	// To a cache, an empty name stands for all namespaces.
	for _, list := range []string{",", "a,", "a, b", "a b", "team-*", "A"} {
		if got, err := parseNamespaces(list); err == nil {
			t.Errorf("%q gives %q, want an error", list, got)
		}
	}
}
