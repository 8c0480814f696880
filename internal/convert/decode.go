package convert

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
	strictjson "sigs.k8s.io/json"

	"github.com/trainyard-dev/trainyard/internal/quantity"
)

// decode reads the source into a struct, warns of the fields that the struct lacks, and reports whether it could.
func (c *conversion) decode(into any) bool {
	c.faults = append(c.faults, quantity.Check(c.source.Object, into)...)
	if len(c.faults) > 0 {
		return false
	}
	text, err := json.Marshal(c.source.Object)
	var unknown []error
	if err == nil {
		unknown, err = strictjson.UnmarshalStrict(text, into, strictjson.DisallowUnknownFields)
	}
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		c.refuseType(text, mistyped)
	} else if err != nil {
		c.faults.Add(specPath, "%v", err)
	}
	for _, err := range unknown {
		if stray, ok := errors.AsType[strictjson.FieldError](err); ok {
			c.warn(field.NewPath(stray.FieldPath()), "is left out: a %s has no such field", c.source.GetKind())
		}
	}
	return err == nil
}

func (c *conversion) refuseType(text []byte, err *json.UnmarshalTypeError) {
	// The error's own path lacks map keys and indexes. Its offset is of no use only where a type decodes itself.
	path := pathAt(json.NewDecoder(bytes.NewReader(text)), nil, err.Offset)
	if !strings.Contains(path.String(), err.Field[strings.LastIndex(err.Field, ".")+1:]) {
		path = field.NewPath(err.Field)
	}
	wanted := map[reflect.Kind]string{
		reflect.String: "a string, in quotes", reflect.Bool: "true or false", reflect.Slice: "a list", reflect.Map: "an object", reflect.Struct: "an object",
	}[err.Type.Kind()]
	if wanted == "" {
		wanted = fmt.Sprintf("a whole number (%s)", err.Type)
	}
	c.faults.Add(path, "must be %s; found %s", wanted, err.Value)
}

// pathAt reads one JSON value, and returns the path of the part of it that reaches the offset, or nil.
func pathAt(decoder *json.Decoder, path *field.Path, offset int64) *field.Path {
	opening, err := decoder.Token()
	if err != nil || decoder.InputOffset() >= offset {
		return path
	}
	if _, nested := opening.(json.Delim); !nested {
		return nil
	}
	// The text is the encoder's, so it has every key and closing bracket.
	for i := 0; decoder.More(); i++ {
		child := path.Index(i)
		if opening == json.Delim('{') {
			key, _ := decoder.Token()
			child = path.Child(fmt.Sprint(key))
		}
		if found := pathAt(decoder, child, offset); found != nil {
			return found
		}
	}
	_, _ = decoder.Token()
	return nil
}
