package transfer

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/trainyard-dev/trainyard/internal/tree"
)

type receiver struct {
	*Conn
	// root is the folder that the entries go to.
	root     *os.Root
	writer   *tree.Writer
	observer Observer
	// onlyFile is the name to give a file that is sent alone.
	onlyFile string
}

// holding is what the receiver has of a file.
type holding struct {
	held
	sum hash.Hash
}

// Receive writes what is sent to a path in a root. It goes into that path, under its own name, if the path ends in a slash
// or a dot, or if it is a file and the path is a folder. An empty path is the root. Missing folders are made. The observer
// may be nil.
func (c *Conn) Receive(root *os.Root, name string, access tree.Access, observer Observer) error {
	r := &receiver{Conn: c, observer: orUnobserved(observer)}
	return c.finish(r.receive(root, name, access))
}

func (r *receiver) receive(root *os.Root, name string, access tree.Access) error {
	first, err := r.read()
	if err != nil {
		return err
	}
	if first.Hello == nil || first.Hello.Version != version {
		return errGarbled
	}
	if err := r.openTarget(root, name, first.Hello.Top.inTree(), access); err != nil {
		return err
	}
	defer r.root.Close()
	r.writer = tree.NewWriter(r.root, access)
	r.observer.Began(first.Hello.Bytes)
	for {
		next, err := r.read()
		if err != nil {
			return err
		}
		if next.Done {
			r.writer.Finish()
			return r.write(next)
		}
		if err := r.receiveBatch(next.Offer); err != nil {
			return err
		}
	}
}

func (r *receiver) openTarget(root *os.Root, name string, top tree.Entry, access tree.Access) (err error) {
	existing, err := root.Stat(path.Clean(name))
	if strings.HasSuffix(name, "/") || strings.HasSuffix("/"+name, "/.") || !top.Mode.IsDir() && err == nil && existing.IsDir() {
		if !filepath.IsLocal(top.Path) || filepath.Base(top.Path) != top.Path || top.Path == "." {
			return fmt.Errorf("%q is no name for a file inside the folder", top.Path)
		}
		name = path.Join(name, top.Path)
	}
	folder := path.Clean(name)
	if !top.Mode.IsDir() {
		folder, r.onlyFile = path.Dir(folder), path.Base(folder)
	}
	if err := access.MakeFolders(root, folder); err != nil {
		return withOwner(err, root, folder)
	}
	r.root, err = root.OpenRoot(folder)
	return withOwner(err, root, folder)
}

func (r *receiver) receiveBatch(offer []entry) error {
	if len(offer) == 0 || len(offer) > batchSize {
		return errGarbled
	}
	holdings, answer := make([]holding, len(offer)), make([]held, len(offer))
	for i := range offer {
		if r.onlyFile != "" {
			if offer[i].Path = []byte(r.onlyFile); !offer[i].hasContent() {
				return errGarbled
			}
		}
		var err error
		if holdings[i], err = r.prepare(offer[i]); err != nil {
			return withOwner(err, r.root, path.Dir(string(offer[i].Path)))
		}
		answer[i] = holdings[i].held
	}
	if err := r.write(message{Held: answer}); err != nil {
		return err
	}
	for i, offered := range offer {
		if file := offered.inTree(); offered.hasContent() {
			if err := r.receiveFile(file, holdings[i]); err != nil {
				return withOwner(err, r.root, path.Dir(file.Path))
			}
		}
	}
	return nil
}

// prepare makes a folder or a link, or finds what is there of a file.
func (r *receiver) prepare(offered entry) (holding, error) {
	target := offered.inTree()
	switch {
	case offered.Skipped != "":
		r.observer.Skipped(target.Path, offered.Skipped)
		return holding{}, nil
	case target.Mode.IsDir():
		return holding{}, r.writer.Folder(target)
	case target.IsLink():
		return holding{}, r.writer.Link(target)
	}
	if err := r.writer.Check(target); err != nil {
		return holding{}, err
	}
	if partial, found := r.look(tree.Partial(target), 1, target.Size); found {
		return partial, nil
	}
	whole, found := r.look(target.Path, target.Size, target.Size)
	whole.IsWhole = found
	return whole, nil
}

// look hashes a regular file whose size is in a range. One that can't be read is simply sent again.
func (r *receiver) look(name string, least, most int64) (h holding, found bool) {
	info, err := r.root.Lstat(name)
	if err != nil || !info.Mode().IsRegular() || info.Size() < least || info.Size() > most {
		return h, false
	}
	file, err := r.root.Open(name)
	if err != nil {
		return h, false
	}
	defer file.Close()
	sum, err := checksum(file, info.Size())
	if err != nil {
		return h, false
	}
	return holding{held: held{Size: info.Size(), Sum: sum.Sum(nil)}, sum: sum}, true
}

func (r *receiver) receiveFile(target tree.Entry, have holding) error {
	next, err := r.read()
	switch {
	case err != nil:
		return err
	case next.End != nil:
		r.writer.Discard(target)
		r.observer.Ended(target.Path, Deleted)
		return nil
	case next.Start == nil || next.Start.Offset != 0 && next.Start.Offset != have.Size:
		return errGarbled
	case next.Start.Offset == 0:
		have = holding{sum: sha256.New()}
	}
	target.Size, target.Modified = next.Start.Size, time.Unix(0, next.Start.Modified)
	r.observer.Advanced(have.Size, false)
	ending, err := r.receiveData(target, have)
	switch {
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		r.writer.Discard(target)
		return fmt.Errorf("%s has no room for %q (%s); make some, and the same command goes on from there",
			r.root.Name(), target.Path, humanize.IBytes(uint64(target.Size)))
	case err != nil:
		return err
	case ending.Sum == nil:
		r.writer.Discard(target)
	case !bytes.Equal(ending.Sum, have.sum.Sum(nil)):
		r.writer.Discard(target)
		return fmt.Errorf("%q was damaged on its way, and has been discarded; copy it again", target.Path)
	case !have.IsWhole:
		err = r.writer.Commit(target)
	default:
		r.writer.Keep(target)
	}
	r.observer.Ended(target.Path, ending.Change)
	return err
}

// receiveData adds to the partial file, and to its checksum, until the file's end.
func (r *receiver) receiveData(target tree.Entry, have holding) (ending *end, err error) {
	var file *os.File
	if !have.IsWhole {
		if file, err = r.writer.Open(target, have.Size); err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, file.Close()) }()
		if !hasRoom(file, target.Size-have.Size) {
			return nil, syscall.ENOSPC
		}
	}
	for size := have.Size; ; {
		next, err := r.read()
		if err != nil || next.End != nil {
			return next.End, err
		}
		if size += int64(len(next.data)); size > target.Size || len(next.data) == 0 {
			return nil, errGarbled
		}
		if _, err := file.Write(next.data); err != nil {
			return nil, err
		}
		have.sum.Write(next.data)
		r.observer.Advanced(int64(len(next.data)), true)
	}
}
