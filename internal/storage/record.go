package storage

import (
	"bufio"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
)

// entry is one line of the record: a file that a download put in the target folder. Later releases read it.
type entry struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
	// Modified is the file's time on the volume, in nanoseconds since 1970.
	Modified  int64  `json:"modified"`
	Algorithm string `json:"algorithm,omitempty"`
	Checksum  string `json:"checksum,omitempty"`
	// Origin stands for the URI and the source's version of the file.
	Origin string `json:"origin,omitempty"`
	// Found means that no recorded download wrote the file. It may be someone's only copy, so it is never deleted.
	Found bool `json:"found,omitempty"`
}

func (e entry) describes(info fs.FileInfo) bool {
	return info.Mode().IsRegular() && info.Size() == e.Size && info.ModTime().UnixNano() == e.Modified
}

// readRecord returns nil if there is no record. A name has two entries if a download was cut off while it
// replaced the file. Damaged lines are passed over, which can only leave a file in place.
func (s *state) readRecord() (map[string][]entry, error) {
	info, err := s.root.Lstat(s.recordPath())
	if errors.Is(err, fs.ErrNotExist) || err == nil && !info.Mode().IsRegular() {
		return nil, nil
	}
	text, err := s.root.Open(s.recordPath())
	if err != nil {
		return nil, err
	}
	defer func() { _ = text.Close() }()
	entries, lines := map[string][]entry{}, bufio.NewScanner(text)
	for lines.Scan() {
		var e entry
		if json.Unmarshal(lines.Bytes(), &e) == nil {
			entries[e.Name] = append(entries[e.Name], e)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return entries, nil
	}
	return entries, lines.Err()
}

func (s *state) recordPath() string { return s.dir + "/record" }

// replaceRecord starts the record afresh with these entries, and opens it for addToRecord.
func (s *state) replaceRecord(entries map[string]entry) error {
	next := s.recordPath() + ".new"
	// A new file can't be a link to another.
	if err := s.root.RemoveAll(next); err != nil {
		return err
	}
	file, err := s.root.OpenFile(next, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
	if err != nil {
		return err
	}
	buffer := bufio.NewWriter(file)
	for _, e := range entries {
		// Flush returns the error of any write.
		_ = json.NewEncoder(buffer).Encode(e)
	}
	if err := errors.Join(buffer.Flush(), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := s.root.Rename(next, s.recordPath()); err != nil {
		return err
	}
	s.record, err = s.root.OpenFile(s.recordPath(), os.O_WRONLY|os.O_APPEND, 0)
	return err
}

// addToRecord returns once the entry is on disk. An entry is a single write, and an os.File takes those one at a time.
func (s *state) addToRecord(e entry) error {
	if err := json.NewEncoder(s.record).Encode(e); err != nil {
		return err
	}
	return s.record.Sync()
}
