package storage

import (
	"cmp"
	"io/fs"
	"slices"
	"strings"
)

// selectFiles applies the user's patterns, and refuses a listing that can't be
// laid out in a folder before any of it is fetched.
func selectFiles(files []file) ([]file, error) {
	allow, badAllow := envPatterns("ALLOW_PATTERNS")
	ignore, badIgnore := envPatterns("IGNORE_PATTERNS")
	if err := cmp.Or(badAllow, badIgnore); err != nil {
		return nil, err
	}
	listed := len(files)
	if listed == 0 {
		return nil, permanentf("not found: no file is there; check the path in storageUri")
	}
	files = slices.DeleteFunc(files, func(f file) bool {
		return ignore.match(f.name) || (len(allow) > 0 && !allow.match(f.name))
	})
	if len(files) == 0 {
		return nil, permanentf("ALLOW_PATTERNS and IGNORE_PATTERNS leave none of the %d files; loosen them", listed)
	}
	return layOut(files)
}

func layOut(files []file) ([]file, error) {
	const remedy = "rename it at the source, or leave it out with IGNORE_PATTERNS"
	folders := map[string]bool{}
	for _, f := range files {
		if top, _, _ := strings.Cut(f.name, "/"); !fs.ValidPath(f.name) || top == "." || top == partialDir || top == innerStateDir || strings.Contains(f.name, "\x00") {
			return nil, permanentf("the name %.200q is not a safe path inside the target folder; %s", f.name, remedy)
		}
		addParents(folders, f.name)
	}
	// Some tools mark a folder with an empty object of its name.
	files = slices.DeleteFunc(files, func(f file) bool { return f.size == 0 && folders[f.name] })
	slices.SortFunc(files, func(a, b file) int { return strings.Compare(a.name, b.name) })
	for i, f := range files {
		if folders[f.name] || (i > 0 && files[i-1].name == f.name) {
			return nil, permanentf("the name %.200q stands for two files, or a file and a folder; %s", f.name, remedy)
		}
	}
	return files, nil
}
