package examples_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// The recipes' tests install no requirements.txt: they run in the environment "launchers".
func TestRecipesPinTheVersionsThatAreTested(t *testing.T) {
	tested := words(t, "../hack/environments/launchers.sh")
	recipes, err := filepath.Glob("recipes/*")
	if err != nil || len(recipes) == 0 {
		t.Fatalf("found no recipes: %v", err)
	}
	for _, recipe := range recipes {
		pins := slices.DeleteFunc(words(t, filepath.Join(recipe, "requirements.txt")), func(word string) bool { return !strings.Contains(word, "==") })
		if len(pins) == 0 {
			t.Errorf("%s pins no framework", recipe)
		}
		for _, pin := range pins {
			if !slices.Contains(tested, pin) {
				t.Errorf("%s pins %s, and hack/environments/launchers.sh doesn't", recipe, pin)
			}
		}
	}
}

func words(t *testing.T, path string) []string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.Fields(strings.NewReplacer("(", " ", ")", " ").Replace(string(text)))
}
