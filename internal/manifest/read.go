// Package manifest reads Kubernetes manifests as kubectl does, checks Trainyard's as the API server
// does, and prints objects. It needs no cluster.
package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// Document is one object of a file.
type Document struct {
	unstructured.Unstructured
	// File is where the object came from.
	File string
	// Duplicates names the fields that are written twice. The object has the later value.
	Duplicates plan.Faults
	// Origin is set if the document is the result of a conversion.
	Origin Origin
}

// Origin lets a message about a converted document name the field that the user wrote.
type Origin struct {
	Document *Document
	// Paths maps paths in the result, with all that lies below them, to those in the original document.
	Paths map[string]string
}

// Trace returns the original's path for one in the result, by the longest of the paths that hold it.
func (o Origin) Trace(path string) (original string, found bool) {
	for end := len(path); end > 0 && o.Paths != nil; end = strings.LastIndexAny(path[:end], ".[") {
		if original, found := o.Paths[path[:end]]; found {
			return original + path[end:], true
		}
	}
	return "", false
}

// String names the document in messages.
func (d *Document) String() string {
	name := fmt.Sprintf("%.253s", cmp.Or(d.GetName(), d.GetGenerateName()))
	if namespace := d.GetNamespace(); namespace != "" {
		name = fmt.Sprintf("%.63s/%s", namespace, name)
	}
	if strings.ContainsFunc(name, func(r rune) bool { return r == ' ' || !strconv.IsPrint(r) }) {
		name = strconv.Quote(name)
	}
	return printable(strings.TrimSpace(fmt.Sprintf("%s: %.63s %s", d.File, d.GetKind(), name)))
}

// Describe returns a fault or a warning as one line, which names the file and the object.
func (d *Document) Describe(fault plan.Fault) string {
	if original, found := d.Origin.Trace(fault.Field); found {
		return d.Origin.Document.Describe(plan.Fault{Field: original, Message: fault.Message})
	}
	return d.String() + ": " + printable(fault.Field) + ": " + printable(fault.Message)
}

// printable keeps what a message quotes of the input short, and from being a command to the terminal.
func printable(text string) string {
	var safe strings.Builder
	for _, char := range fmt.Sprintf("%.1000s", text) {
		if strconv.IsPrint(char) {
			safe.WriteRune(char)
		} else {
			safe.WriteString(strings.Trim(strconv.QuoteRune(char), "'"))
		}
	}
	return safe.String()
}

// Err returns an error with a line for each fault, which names the file and the object; or nil.
func (d *Document) Err(faults plan.Faults) error {
	return errors.Join(lo.Map(faults, func(fault plan.Fault, _ int) error { return errors.New(d.Describe(fault)) })...)
}

// Read returns the objects in files, in folders and, for "-", on stdin. With an error, which tells of
// everything that could not be read, it still returns the rest, unless the input is past a limit.
func Read(paths []string, recursive bool, stdin io.Reader) ([]*Document, error) {
	var in input
	for _, path := range paths {
		if err := in.addPath(path, recursive, stdin); err != nil {
			return nil, err
		}
	}
	documents, err := in.objects()
	if err == nil && len(documents) == 0 {
		err = fmt.Errorf("-f %s: holds no Kubernetes object", strings.Join(paths, ", "))
	}
	return documents, err
}

// addPath returns an error only for a limit.
func (in *input) addPath(path string, recursive bool, stdin io.Reader) error {
	if path == "-" {
		return in.add("stdin", stdin)
	}
	if strings.HasPrefix(path, "http://") || strings.HasPrefix(path, "https://") {
		in.fail(fmt.Errorf("%s: URLs are not fetched; download it, or pipe it to -f -", path))
		return nil
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		in.fail(fmt.Errorf("%s: %w", path, errors.Unwrap(err)))
		return nil
	case info.IsDir():
		return in.addFolder(path, recursive)
	}
	return in.addFile(path)
}

func (in *input) addFolder(root string, recursive bool) error {
	empty := true
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			empty = false
			in.fail(fmt.Errorf("%s: %s", root, printable(err.Error())))
			return nil
		case entry.IsDir() && name != "." && !recursive:
			return fs.SkipDir
		case entry.IsDir() || !slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name)):
			return nil
		}
		empty = false
		path := filepath.Join(root, name)
		// To open a pipe that nobody writes to is to wait for ever. One that is named on the command line is meant.
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
			in.fail(fmt.Errorf("%s: is not a regular file; remove it, or name it with -f", printable(path)))
			return nil
		}
		return in.addFile(path)
	})
	if empty {
		in.fail(fmt.Errorf("%s: holds no .yaml, .yml or .json file; -R reads its subfolders too", root))
	}
	return err
}

func (in *input) addFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		in.fail(errors.New(printable(err.Error())))
		return nil
	}
	defer file.Close()
	return in.add(printable(path), file)
}

// ReadText returns at most limit bytes of text, as UTF-8. With an error, it returns the text up to there.
func ReadText(r io.Reader, limit int64) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator)), limit))
	if err != nil {
		return text, fmt.Errorf("%w; it has to be readable as UTF-8 text", err)
	}
	return text, nil
}
