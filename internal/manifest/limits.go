package manifest

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Limits on the input of one command, all of its files together. docs/limits.md states them.
const (
	// MaxBytes bounds the text, and also its keys and values as JSON with every alias written out.
	MaxBytes     = 16 << 20
	maxLines     = 1_000_000
	maxValues    = 400_000
	maxDocuments = 10_000
	maxDepth     = 100
	// maxPath bounds the keys that lead to a value, together. Each fault that a decoder finds costs a copy of them.
	maxPath = 2048
)

// Limits on one object: a document, or an item of a List.
const (
	// maxObjectBytes is the most that the API server takes in a request.
	maxObjectBytes = 3 << 20
	// MaxObjectValues leaves room for each of limits.MaxEntries to be a variable from a Secret.
	MaxObjectValues = 65_000
)

// limitError ends the reading of all input.
type limitError string

func (e limitError) Error() string { return string(e) }

const (
	fewerFiles   = "; split it, or give fewer files at a time"
	useConfigMap = "move long scripts and lists of variables to a ConfigMap, and data to a volume"
)

const (
	errBytes     limitError = "brings the input to more than 16 MiB, which is the limit" + fewerFiles
	errExpanded  limitError = "brings the input to more than 16 MiB as JSON with its aliases written out, which is the limit; repeat less text"
	errLines     limitError = "brings the input to more than 1,000,000 lines, which is the limit" + fewerFiles
	errValues    limitError = "brings the input to more than 400,000 values, which is the limit (aliases count in full, and so does punctuation in text)" + fewerFiles
	errDocuments limitError = "brings the input to more than 10,000 documents, which is the limit" + fewerFiles
	errObject    limitError = "has an object of more than 3 MiB or 65,000 values, which is the limit (aliases count in full); " + useConfigMap
	errDepth     limitError = "is nested more than 100 levels deep, which is the limit; check its brackets and aliases"
	errPath      limitError = "has a field whose path is longer than 2,048 bytes, which is the limit; shorten its keys"
)

// usage is how much of each limit the input has taken so far.
type usage struct {
	bytes, jsonBytes, lines, values, documents int
	// object is the one that is being scanned.
	object Size
}

func (u *usage) check() error {
	switch {
	case u.bytes > MaxBytes:
		return errBytes
	case u.jsonBytes > MaxBytes:
		return errExpanded
	case u.lines > maxLines:
		return errLines
	case u.values > maxValues:
		return errValues
	case u.documents > maxDocuments:
		return errDocuments
	case u.object.tooLarge():
		return errObject
	}
	return nil
}

func (u *usage) addDocuments(count int) error {
	u.documents += count
	return u.check()
}

// addText bounds the values before a parser has spent memory on them. Every entry of a list or a map, in
// YAML or JSON, needs one of these marks.
func (u *usage) addText(text []byte) {
	u.bytes += len(text)
	for i, char := range text {
		switch char {
		case '\n':
			u.lines++
		case ',', ':', '?', '[', '{':
			u.values++
		case '#':
			// The parser keeps more for a comment than for a value.
			u.values += 2
		case '-':
			// YAML has line breaks beyond ASCII.
			if i+1 == len(text) || text[i+1] <= ' ' || text[i+1] > '~' {
				u.values++
			}
		}
	}
}

// position is where in a document a value is.
type position struct {
	depth, pathLength int
	// isItems marks the list of a List.
	isItems bool
}

// enter counts an entry of a list, which has no key, or of a map, and returns its position.
func (u *usage) enter(parent position, key string) position {
	if parent.isItems {
		u.object = Size{}
	}
	u.object.Values++
	return position{depth: parent.depth + 1, pathLength: parent.pathLength + len(key), isItems: parent.depth == 0 && key == "items"}
}

// addString counts a key or a value, which is empty for a list or a map.
func (u *usage) addString(text string, at position) error {
	u.object.Bytes += len(text)
	u.jsonBytes += len(text)
	for _, char := range []byte(text) {
		// These are written in the form \u003c.
		if char == '<' || char == '>' || char == '&' || char < ' ' && char != '\n' && char != '\t' && char != '\r' {
			u.jsonBytes += 5
		}
	}
	switch {
	case at.depth > maxDepth:
		return errDepth
	case at.pathLength > maxPath:
		return errPath
	}
	return u.check()
}

// addYAML follows aliases, as the decoder will. It stops at the first limit, so it takes no longer than they allow.
func (u *usage) addYAML(node *yaml.Node, at position, inAlias bool) error {
	if node.Kind == yaml.AliasNode {
		return u.addYAML(node.Alias, at, true)
	}
	if err := u.addString(node.Value, at); err != nil {
		return err
	}
	nodesPerEntry := 1
	if node.Kind == yaml.MappingNode {
		nodesPerEntry = 2
	} else if node.Kind != yaml.SequenceNode {
		return nil
	}
	for entry := range slices.Chunk(node.Content, nodesPerEntry) {
		var key string
		if node.Kind == yaml.MappingNode {
			key, at.isItems = cmp.Or(entry[0].Alias, entry[0]).Value, false
		}
		if inAlias {
			u.values++
		}
		inside := u.enter(at, key)
		for _, child := range entry {
			if err := u.addYAML(child, inside, inAlias); err != nil {
				return err
			}
		}
	}
	return nil
}

// addJSON reads one value.
func (u *usage) addJSON(decoder *json.Decoder, at position) error {
	token, err := decoder.Token()
	text, _ := token.(string)
	if err = cmp.Or(err, u.addString(text, at)); err != nil {
		return err
	}
	if _, nested := token.(json.Delim); !nested {
		return nil
	}
	for decoder.More() {
		var key json.Token
		if token == json.Delim('{') {
			key, err = decoder.Token()
			at.isItems = false
		}
		name, _ := key.(string)
		inside := u.enter(at, name)
		if err := cmp.Or(err, u.addString(name, inside)); err != nil {
			return err
		}
		if err := u.addJSON(decoder, inside); err != nil {
			return err
		}
	}
	_, err = decoder.Token()
	return err
}

// Size is the measure of an unstructured value.
type Size struct {
	// Values counts the entries of all its lists and maps.
	Values int
	// Bytes counts its keys and strings, and Indentation the spaces that YAML puts before them.
	Bytes, Indentation int
}

// MaxMeasured is where a Size's Bytes may stop counting. Values that share one string can add up to far more.
const MaxMeasured = 64 << 20

// Add measures one more value.
func (s *Size) Add(value any) { s.add(value, 0) }

func (s *Size) add(value any, indent int) {
	if s.Bytes > MaxMeasured {
		return
	}
	s.Indentation += indent
	switch value := value.(type) {
	case string:
		// YAML breaks a line at the first space after column 80.
		folds := min(strings.Count(value, " "), len(value)/max(80-indent, 1))
		s.Bytes += len(value)
		s.Indentation += indent * (folds + strings.Count(value, "\n"))
	case []any:
		s.Values += len(value)
		for _, item := range value {
			s.add(item, indent+2)
		}
	case map[string]any:
		s.Values += len(value)
		for key, item := range value {
			s.Bytes += len(key)
			s.add(item, indent+2)
		}
	}
}

func (s *Size) tooLarge() bool { return s.Bytes > maxObjectBytes || s.Values > MaxObjectValues }
