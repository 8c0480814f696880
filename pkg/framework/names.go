package framework

import (
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
)

// NameOf returns a plugin's name: its own if it is Named, and otherwise that of its Go package.
func NameOf(plugin Plugin) string {
	if named, ok := plugin.(Named); ok {
		return named.Name()
	}
	name, _, _ := strings.Cut(strings.TrimPrefix(fmt.Sprintf("%T", plugin), "*"), ".")
	return name
}

// Names returns the names of the plugins, in order.
func (c Chain) Names() []string {
	return lo.Map(c, func(plugin Plugin, _ int) string { return NameOf(plugin) })
}

// InsertBefore returns a copy of the chain with more plugins ahead of the named one. Like InsertAfter and Without, it is
// meant for the start of a program, and panics if no plugin has that name.
func (c Chain) InsertBefore(name string, plugins ...Plugin) Chain {
	return slices.Insert(slices.Clone(c), c.mustFind(name), plugins...)
}

// InsertAfter returns a copy of the chain with more plugins right after the named one.
func (c Chain) InsertAfter(name string, plugins ...Plugin) Chain {
	return slices.Insert(slices.Clone(c), c.mustFind(name)+1, plugins...)
}

// Without returns a copy of the chain that lacks the named plugin.
func (c Chain) Without(name string) Chain { return c.without(c.mustFind(name)) }

func (c Chain) without(i int) Chain { return slices.Concat(c[:i], c[i+1:]) }

func (c Chain) mustFind(name string) int {
	i := slices.Index(c.Names(), name)
	if i < 0 {
		panic(fmt.Sprintf("the chain has no plugin %q; name one of %s", name, strings.Join(c.Names(), ", ")))
	}
	return i
}
