package manifest

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/samber/lo"
	yamlv2 "go.yaml.in/yaml/v2"
	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	kubejson "sigs.k8s.io/json"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// input is the files of one command. They are read in three passes, each of which makes the next one safe:
// add measures the text, scan measures what it stands for, and decode makes the objects.
type input struct {
	usage
	parts []*part
}

// part is what lies between two "---": a YAML document, or any number of JSON ones.
type part struct {
	file       string
	text       []byte
	linesAbove int
	// err says why the part, or its whole file, can't be read.
	err error
	// json is nil for YAML, and duplicates for JSON.
	json       []json.RawMessage
	duplicates plan.Faults
}

// fail notes what can't be read, to be told of with the rest.
func (in *input) fail(err error) { in.parts = append(in.parts, &part{err: err}) }

// add returns an error only for a limit.
func (in *input) add(file string, r io.Reader) error {
	text, unreadable := ReadText(r, int64(MaxBytes-in.bytes+1))
	in.addText(text)
	documentsBefore := in.documents
	parts := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(text)))
	for linesAbove := 0; unreadable == nil && in.check() == nil; {
		if text, unreadable = parts.Read(); unreadable == nil {
			in.parts = append(in.parts, &part{file: file, text: text, linesAbove: linesAbove})
			linesAbove += bytes.Count(text, []byte("\n")) + 1
			in.documents++
		}
	}
	// An empty file counts too.
	in.documents = max(in.documents, documentsBefore+1)
	if err := in.check(); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	if unreadable != nil && !errors.Is(unreadable, io.EOF) {
		in.fail(fmt.Errorf("%s: %s", file, printable(unreadable.Error())))
	}
	return nil
}

// objects returns what can be read, and an error that tells of the rest. At a limit it returns that alone.
func (in *input) objects() ([]*Document, error) {
	var documents []*Document
	decode := func(p *part) error {
		read, err := in.decode(p)
		documents, p.text = append(documents, read...), nil
		return err
	}
	var errs []error
	for _, pass := range []func(*part) error{in.scan, decode} {
		errs = nil
		for _, p := range in.parts {
			if p.err == nil {
				p.err = pass(p)
			}
			if limit, reached := errors.AsType[limitError](p.err); reached {
				return nil, fmt.Errorf("%s: %s %w", p.file, p.place(), limit)
			}
			errs = append(errs, p.err)
		}
	}
	return documents, errors.Join(errs...)
}

func (p *part) place() string { return fmt.Sprintf("the document at line %d", p.linesAbove+1) }

// jsonValues returns nil unless the whole text is JSON. YAML can start with a brace too.
func jsonValues(text []byte) []json.RawMessage {
	if !utilyaml.IsJSONBuffer(text) {
		return nil
	}
	var values []json.RawMessage
	for decoder := json.NewDecoder(bytes.NewReader(text)); len(values) <= maxDocuments; {
		var value json.RawMessage
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil
		}
		values = append(values, value)
	}
	return values
}

// tagDirective defines a text that the parser copies for each use, before anything could count them.
var tagDirective = regexp.MustCompile(`(^|[\n\r\x{85}\x{2028}\x{2029}\x{FEFF}])%TAG`)

func (in *input) scan(p *part) error {
	p.json = jsonValues(p.text)
	if p.json != nil {
		for _, value := range p.json {
			decoder := json.NewDecoder(bytes.NewReader(value))
			decoder.UseNumber()
			in.object = Size{}
			if err := in.addJSON(decoder, position{}); err != nil {
				return fmt.Errorf("%s: %w", p.file, err)
			}
		}
		return in.addDocuments(len(p.json) - 1)
	}

	if bytes.Contains(p.text, []byte("%TAG")) && tagDirective.Match(p.text) {
		return fmt.Errorf("%s: %s has a %%TAG directive, which Kubernetes has no use for; remove it", p.file, p.place())
	}
	var root, next yaml.Node
	decoder := yaml.NewDecoder(p.afterBlankLine())
	if err := decoder.Decode(&root); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		// Version 2, which Kubernetes uses, names the line of the fault, and version 3 that of the enclosing block.
		return p.syntaxError(cmp.Or(yamlv2.NewDecoder(p.afterBlankLine()).Decode(&unexpanded{}), err))
	}
	in.object = Size{}
	if err := in.addYAML(root.Content[0], position{}, false); err != nil {
		return err
	}
	// Kubernetes' decoder would pass over the rest without a word.
	if err := decoder.Decode(&next); !errors.Is(err, io.EOF) {
		return fmt.Errorf("%s: %s is followed by text that is no part of it; check its brackets and indentation, or put a line of --- between documents", p.file, p.place())
	}
	p.duplicates = yamlDuplicates(&root, p.linesAbove-1)
	return nil
}

// unexpanded is what a document is decoded into to check only its syntax.
type unexpanded struct{}

func (*unexpanded) UnmarshalYAML(func(any) error) error { return nil }

// afterBlankLine moves the text off line 1, which the parsers' errors don't name.
func (p *part) afterBlankLine() io.Reader {
	return io.MultiReader(strings.NewReader("\n"), bytes.NewReader(p.text))
}

var lineInError = regexp.MustCompile(`^yaml: line (\d+): `)

// syntaxError takes an error about afterBlankLine, and gives it the file's line number.
func (p *part) syntaxError(err error) error {
	message := err.Error()
	if match := lineInError.FindStringSubmatch(message); match != nil {
		line, _ := strconv.Atoi(match[1])
		line = max(line-1, 1)
		message = fmt.Sprintf("yaml: line %d: %s%s", p.linesAbove+line, message[len(match[0]):], p.hint(line))
	}
	return fmt.Errorf("%s: %s", p.file, printable(message))
}

// hint names what a web page, a chat or an editor leaves in a file unseen. The parser may stop a line after it.
func (p *part) hint(line int) string {
	number := 0
	for text := range bytes.Lines(p.text) {
		switch number++; {
		case number < line-1 || number > line+1:
		case bytes.HasPrefix(text, []byte("```")):
			return fmt.Sprintf("; remove the Markdown fence on line %d", p.linesAbove+number)
		case bytes.HasPrefix(bytes.TrimLeft(text, " "), []byte("\t")):
			return fmt.Sprintf("; indent line %d with spaces, not tabs", p.linesAbove+number)
		case bytes.ContainsRune(text, '\u00a0'):
			return fmt.Sprintf("; line %d has a non-breaking space, so type its spaces again", p.linesAbove+number)
		}
	}
	return ""
}

func (in *input) decode(p *part) ([]*Document, error) {
	values := p.json
	p.json = nil
	if values == nil {
		value, err := kubeyaml.YAMLToJSON(p.text)
		if err != nil {
			return nil, fmt.Errorf("%s: %s: %s", p.file, p.place(), printable(err.Error()))
		}
		values = append(values, value)
	}
	var documents []*Document
	var errs []error
	for _, raw := range values {
		var value any
		repeated, err := kubejson.UnmarshalStrict(raw, &value, kubejson.DisallowDuplicateFields)
		if err != nil {
			return nil, fmt.Errorf("%s: %s: %s", p.file, p.place(), printable(err.Error()))
		}
		if value != nil {
			read, err := in.flatten(p.file, p.place(), value, append(jsonDuplicates(repeated), p.duplicates...))
			documents, errs = append(documents, read...), append(errs, err)
		}
	}
	return documents, errors.Join(errs...)
}

func (in *input) flatten(file, place string, value any, duplicates plan.Faults) ([]*Document, error) {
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
	errs := []error{document.Err(lo.Reject(duplicates, func(f plan.Fault, _ int) bool { return strings.HasPrefix(f.Field, "items[") }))}
	items, _ := object["items"].([]any)
	if err := in.addDocuments(len(items)); err != nil {
		return nil, err
	}
	for i, item := range items {
		// The API server leaves the kind out of the items of a typed list.
		if fields, ok := item.(map[string]any); ok && fields["kind"] == nil && fields["apiVersion"] == nil {
			fields["kind"], fields["apiVersion"] = strings.TrimSuffix(document.GetKind(), "List"), document.GetAPIVersion()
		}
		path := fmt.Sprintf("items[%d]", i)
		read, err := in.flatten(file, path+" of "+place, item, below(duplicates, path))
		documents, errs = append(documents, read...), append(errs, err)
	}
	return documents, errors.Join(errs...)
}
