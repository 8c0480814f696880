// Package manifest reads Kubernetes manifests as kubectl does, checks Trainyard's as the API server
// does, and prints objects. It needs no cluster.
package manifest

import (
	"bufio"
	"bytes"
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

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/json"

	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// MaxBytes is the size of the largest file that is read.
const MaxBytes = 16 << 20

// Document is one object of a file.
type Document struct {
	unstructured.Unstructured
	// File is where the object came from.
	File string
	// Duplicates names the fields that are written twice. The object has the later value.
	Duplicates plan.Faults
}

// String names the document in messages.
func (d *Document) String() string {
	name := cmp.Or(d.GetName(), d.GetGenerateName())
	if namespace := d.GetNamespace(); namespace != "" {
		name = namespace + "/" + name
	}
	if strings.ContainsFunc(name, func(r rune) bool { return r == ' ' || !strconv.IsPrint(r) }) {
		name = strconv.Quote(name)
	}
	return strings.TrimSpace(fmt.Sprintf("%s: %s %s", d.File, d.GetKind(), name))
}

// Err returns an error with a line for each fault, which names the file and the object; or nil.
func (d *Document) Err(faults plan.Faults) error {
	errs := make([]error, len(faults))
	for i, fault := range faults {
		errs[i] = fmt.Errorf("%s: %s", d, fault)
	}
	return errors.Join(errs...)
}

// Read returns the objects in files, in folders and, for "-", on stdin. With an error, which tells of
// everything that could not be read, it still returns the rest.
func Read(paths []string, recursive bool, stdin io.Reader) ([]*Document, error) {
	var documents []*Document
	var errs []error
	add := func(read []*Document, err error) { documents, errs = append(documents, read...), append(errs, err) }
	for _, path := range paths {
		if path == "-" {
			add(Parse("stdin", stdin))
			continue
		}
		files, err := filesAt(path, recursive)
		add(nil, err)
		for _, file := range files {
			add(readFile(file))
		}
	}
	err := errors.Join(errs...)
	if err == nil && len(documents) == 0 {
		err = fmt.Errorf("-f %s: holds no Kubernetes object", strings.Join(paths, ", "))
	}
	return documents, err
}

func filesAt(root string, recursive bool) ([]string, error) {
	if strings.HasPrefix(root, "http://") || strings.HasPrefix(root, "https://") {
		return nil, fmt.Errorf("%s: URLs are not fetched; download it, or pipe it to -f -", root)
	}
	info, err := os.Stat(root)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", root, errors.Unwrap(err))
	}
	if !info.IsDir() {
		return []string{root}, nil
	}
	var files []string
	err = fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", root, err)
		case entry.IsDir() && path != "." && !recursive:
			return fs.SkipDir
		case !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(path)):
			files = append(files, filepath.Join(root, path))
		}
		return nil
	})
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("%s: holds no .yaml, .yml or .json file; -R reads its subfolders too", root)
	}
	return files, err
}

func readFile(path string) ([]*Document, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return Parse(path, file)
}

// ReadText returns at most limit bytes of text, as UTF-8.
func ReadText(r io.Reader, limit int64) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator)), limit))
	if err != nil {
		return nil, fmt.Errorf("%w; it has to be readable as UTF-8 text", err)
	}
	return text, nil
}

// Parse returns the objects of one file, with the items of a List in its place.
func Parse(file string, r io.Reader) ([]*Document, error) {
	text, err := ReadText(r, MaxBytes+1)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	if len(text) > MaxBytes {
		return nil, fmt.Errorf("%s: is larger than %d MiB, which is the limit; split it", file, MaxBytes>>20)
	}

	var documents []*Document
	var errs []error
	parts := yaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(text)))
	for linesAbove := 0; ; {
		part, err := parts.Read()
		if errors.Is(err, io.EOF) {
			return documents, errors.Join(errs...)
		}
		if err != nil {
			return documents, errors.Join(append(errs, fmt.Errorf("%s: %w", file, err))...)
		}
		read, err := parsePart(file, part, linesAbove)
		documents, errs = append(documents, read...), append(errs, err)
		linesAbove += bytes.Count(part, []byte("\n")) + 1
	}
}

// parsePart reads what lies between two "---": a YAML document, or any number of JSON ones.
func parsePart(file string, part []byte, linesAbove int) ([]*Document, error) {
	values, err := toJSON(part)
	if err != nil {
		// With the lines above it in place, the parser's line numbers are the file's.
		if _, placed := toJSON(append(bytes.Repeat([]byte("\n"), linesAbove), part...)); placed != nil {
			err = placed
		}
		return nil, fmt.Errorf("%s: %s", file, strings.TrimPrefix(err.Error(), "error converting YAML to JSON: "))
	}
	var documents []*Document
	var errs []error
	for _, raw := range values {
		var value any
		repeated, err := json.UnmarshalStrict(raw, &value, json.DisallowDuplicateFields)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		duplicates := jsonDuplicates(repeated)
		if len(values) == 1 && len(duplicates) == 0 {
			duplicates = yamlDuplicates(part, linesAbove)
		}
		read, err := flatten(file, fmt.Sprintf("the document at line %d", linesAbove+1), value, duplicates)
		documents, errs = append(documents, read...), append(errs, err)
	}
	return documents, errors.Join(errs...)
}

func toJSON(text []byte) ([][]byte, error) {
	var values [][]byte
	for decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(text), len(text)); ; {
		var value runtime.RawExtension
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return values, nil
		} else if err != nil {
			return nil, err
		}
		if len(value.Raw) > 0 {
			values = append(values, value.Raw)
		}
	}
}

func flatten(file, place string, value any, duplicates plan.Faults) ([]*Document, error) {
	object, ok := value.(map[string]any)
	if !ok {
		return nil, fmt.Errorf("%s: %s is not a Kubernetes object, which has apiVersion, kind and metadata", file, place)
	}
	document := &Document{Unstructured: unstructured.Unstructured{Object: object}, File: file, Duplicates: duplicates}
	switch kind := document.GetKind(); {
	case kind == "":
		return nil, fmt.Errorf("%s: %s has no kind; add one, such as TrainJob", file, place)
	case document.GetAPIVersion() == "":
		return nil, fmt.Errorf("%s: apiVersion: is missing; Trainyard's is %s", document, apiVersion)
	case !document.IsList():
		return []*Document{document}, nil
	}

	var documents []*Document
	errs := []error{document.Err(slices.DeleteFunc(slices.Clone(duplicates), func(f plan.Fault) bool { return strings.HasPrefix(f.Field, "items[") }))}
	items, _ := object["items"].([]any)
	for i, item := range items {
		// The API server leaves the kind out of the items of a typed list.
		if fields, ok := item.(map[string]any); ok && fields["kind"] == nil && fields["apiVersion"] == nil {
			fields["kind"], fields["apiVersion"] = strings.TrimSuffix(document.GetKind(), "List"), document.GetAPIVersion()
		}
		path := fmt.Sprintf("items[%d]", i)
		read, err := flatten(file, path+" of "+place, item, below(duplicates, path))
		documents, errs = append(documents, read...), append(errs, err)
	}
	return documents, errors.Join(errs...)
}
