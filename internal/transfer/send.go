package transfer

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/trainyard-dev/trainyard/internal/tree"
)

type sender struct {
	*Conn
	// root holds what is sent.
	root     *os.Root
	observer Observer
	batch    []entry
	chunk    []byte
}

// Send sends the file or folder at a path in a root, as one that has the name as. The observer may be nil.
func (c *Conn) Send(root *os.Root, name, as string, observer Observer) error {
	s := &sender{Conn: c, observer: orUnobserved(observer), chunk: make([]byte, chunkSize)}
	return c.finish(s.send(root, name, as))
}

func (s *sender) send(root *os.Root, asked, as string) (err error) {
	name := followLinks(root, asked)
	top, err := tree.Describe(root, name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return missing(root, asked)
	case errors.Is(err, tree.ErrLeadsOutside), errors.Is(err, tree.ErrSpecial):
		return fmt.Errorf("%s %w", asked, err)
	case err != nil:
		return withOwner(err, root, name)
	}
	folder := name
	if !top.Mode.IsDir() {
		folder = path.Dir(name)
	}
	if s.root, err = root.OpenRoot(folder); err != nil {
		return withOwner(err, root, folder)
	}
	defer s.root.Close()
	top.Path = path.Base(name)
	walk := func(visit func(tree.Entry, error) error) error {
		if top.Mode.IsDir() {
			return tree.Walk(s.root, visit)
		}
		return visit(top, nil)
	}

	greeting := &hello{Version: version, Top: toWire(top)}
	greeting.Top.Path = []byte(as)
	// The second walk meets the same errors.
	_ = walk(func(entry tree.Entry, _ error) error {
		greeting.Bytes += entry.Size
		return nil
	})
	s.observer.Began(greeting.Bytes)
	if err := s.write(message{Hello: greeting}); err != nil {
		return err
	}
	if err := walk(s.offer); err != nil {
		return err
	}
	if err := s.flush(); err != nil {
		return err
	}
	if err := s.write(message{Done: true}); err != nil {
		return err
	}
	last, err := s.read()
	if err == nil && !last.Done {
		return errGarbled
	}
	return err
}

// followLinks resolves what was asked for by name, such as output/latest, as far as that stays in the root.
func followLinks(root *os.Root, name string) string {
	top, topErr := filepath.EvalSymlinks(root.Name())
	target, err := filepath.EvalSymlinks(filepath.Join(root.Name(), name))
	if inside, relErr := filepath.Rel(top, target); errors.Join(topErr, err, relErr) == nil && filepath.IsLocal(inside) {
		return filepath.ToSlash(inside)
	}
	return name
}

// missing says what there is instead.
func missing(root *os.Root, name string) error {
	const shown = 12
	for folder := path.Dir(name); ; folder = path.Dir(folder) {
		entries, err := fs.ReadDir(root.FS(), folder)
		if err != nil && folder != "." {
			continue
		}
		var names []string
		for _, entry := range entries {
			if !strings.HasPrefix(entry.Name(), ".") {
				names = append(names, entry.Name())
			}
		}
		if len(names) > shown {
			names = append(names[:shown], "…")
		} else if len(names) == 0 {
			names = []string{"nothing"}
		}
		return fmt.Errorf("%s doesn't exist; %s holds %s", path.Join(root.Name(), name), path.Join(root.Name(), folder), strings.Join(names, ", "))
	}
}

// offer adds an entry to the batch, and sends that when it is full.
func (s *sender) offer(found tree.Entry, err error) error {
	offered := toWire(found)
	switch {
	case errors.Is(err, fs.ErrNotExist), tree.IsPartial(found.Path), found.Path == "lost+found":
		return fs.SkipDir
	case errors.Is(err, tree.ErrLeadsOutside), errors.Is(err, tree.ErrSpecial):
		offered.Skipped = err.Error()
		s.observer.Skipped(found.Path, offered.Skipped)
	case err != nil:
		return withOwner(err, s.root, found.Path)
	}
	if s.batch = append(s.batch, offered); len(s.batch) < batchSize {
		return nil
	}
	return s.flush()
}

func (s *sender) flush() error {
	batch := s.batch
	if s.batch = nil; len(batch) == 0 {
		return nil
	}
	if err := s.write(message{Offer: batch}); err != nil {
		return err
	}
	answer, err := s.read()
	if err != nil {
		return err
	} else if len(answer.Held) != len(batch) {
		return errGarbled
	}
	for i, offered := range batch {
		if !offered.hasContent() {
			continue
		}
		file := offered.inTree()
		ending, err := s.sendFile(file, answer.Held[i])
		if err != nil {
			return withOwner(err, s.root, file.Path)
		}
		if err := s.write(message{End: &ending}); err != nil {
			return err
		}
		s.observer.Ended(file.Path, ending.Change)
	}
	return nil
}

// sendFile sends what the receiver lacks of a file, up to the size that it has when it is opened.
func (s *sender) sendFile(offered tree.Entry, theirs held) (end, error) {
	file, err := s.root.Open(offered.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return end{Change: Deleted}, nil
	} else if err != nil {
		return end{}, err
	}
	defer file.Close()
	opened, err := file.Stat()
	if err != nil {
		return end{}, err
	}
	offered.Size, offered.Modified = opened.Size(), opened.ModTime()
	from := theirs.Size
	if from < 0 || from > offered.Size || theirs.IsWhole && from < offered.Size {
		from = 0
	}
	sum, err := checksum(file, from)
	if err != nil {
		return end{}, err
	}
	if !bytes.Equal(sum.Sum(nil), theirs.Sum) {
		from, sum = 0, sha256.New()
	}
	if err := s.write(message{Start: &start{from, offered.Size, offered.Modified.UnixNano()}}); err != nil {
		return end{}, err
	}
	s.observer.Advanced(from, false)
	for offset := from; offset < offered.Size; offset += chunkSize {
		data := s.chunk[:min(chunkSize, offered.Size-offset)]
		if _, err := file.ReadAt(data, offset); errors.Is(err, io.EOF) {
			return end{Change: Overwritten}, nil
		} else if err != nil {
			return end{}, err
		}
		sum.Write(data)
		if err := s.write(message{data: data}); err != nil {
			return end{}, err
		}
		s.observer.Advanced(int64(len(data)), true)
	}
	return checkUnchanged(file, offered, sum.Sum(nil))
}

// checkUnchanged keeps a file that was rewritten during its copy from arriving as a mix of two.
func checkUnchanged(file *os.File, offered tree.Entry, sent []byte) (end, error) {
	now, err := file.Stat()
	if err != nil || now.Size() == offered.Size && now.ModTime().Equal(offered.Modified) {
		return end{Sum: sent}, err
	}
	again, err := checksum(file, offered.Size)
	switch {
	case err != nil || !bytes.Equal(again.Sum(nil), sent):
		return end{Change: Overwritten}, err
	case now.Size() > offered.Size:
		return end{Sum: sent, Change: Grew}, nil
	}
	return end{Sum: sent}, nil
}

// checksum hashes the first bytes of a file.
func checksum(file *os.File, size int64) (hash.Hash, error) {
	sum := sha256.New()
	_, err := io.Copy(sum, io.NewSectionReader(file, 0, size))
	return sum, err
}
