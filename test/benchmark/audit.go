package benchmark

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"slices"
	"time"
)

// Request is a request of the controller, or of its peer, as the API server's audit log has it.
type Request struct {
	Verb           string
	ObjectRef      struct{ Resource, Subresource, Name string }
	ResponseStatus struct{ Code int }
	Received       time.Time `json:"requestReceivedTimestamp"`
	Answered       time.Time `json:"stageTimestamp"`
}

// IsWrite reports whether the request could have changed something. A TokenReview is a question, though it is created.
func (r Request) IsWrite() bool {
	return slices.Contains([]string{"create", "update", "patch", "delete", "deletecollection"}, r.Verb) && r.ObjectRef.Resource != "tokenreviews"
}

// Audit reads an audit log as it grows.
type Audit struct {
	Path   string
	offset int64
}

// Next returns the requests that have been logged since the last call.
func (a *Audit) Next() ([]Request, error) {
	file, err := os.Open(a.Path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.NewSectionReader(file, a.offset, 1<<40))
	if err != nil {
		return nil, err
	}
	text = text[:bytes.LastIndexByte(text, '\n')+1]
	a.offset += int64(len(text))
	var requests []Request
	for line := range bytes.Lines(text) {
		var request Request
		if err := json.Unmarshal(line, &request); err != nil {
			return nil, err
		}
		requests = append(requests, request)
	}
	return requests, nil
}
