// Package code packs a researcher's folder into the archive that travels with a job, and unpacks it in the pod.
package code

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/trainyard-dev/trainyard/internal/tree"
)

// Limits on a folder. The last two are known before any file is read, so a dataset is refused at once.
const (
	maxBytes         = 4 << 20
	maxUnpackedBytes = 128 << 20
	maxEntries       = 20000
)

// addedRequirements is the name in the archive of a requirements file that is not among the folder's.
const addedRequirements = ".trainyard-requirements.txt"

// Archive is a packed folder.
type Archive struct {
	// Data is a gzipped tar.
	Data []byte
	// Digest covers names, modes and contents. It leaves out times, which a fresh checkout changes.
	Digest string
	Files  int
	// Requirements is the path of the requirements file, if there is one.
	Requirements string

	members []member
}

// Has reports whether a path is in the archive, or may be reached through one of its links.
func (a *Archive) Has(name string) bool {
	return slices.ContainsFunc(a.members, func(m member) bool { return m.Path == name || m.IsLink() && strings.HasPrefix(name, m.Path+"/") })
}

// TooLargeError names the largest parts of a folder that is past a limit.
type TooLargeError struct{ limit, largest string }

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("has more than %s, which is the limit; the largest parts are %s", e.limit, e.largest)
}

// member is an entry, and the file that it comes from or else its content.
type member struct {
	tree.Entry
	file    string
	content []byte
}

// Pack packs a folder, less what is ignored, and a requirements file. Either may be empty.
func Pack(folder, requirements string) (archive *Archive, err error) {
	var members []member
	if folder != "" {
		if members, err = choose(folder); err != nil {
			return nil, err
		}
	}
	archive = &Archive{}
	if requirements != "" {
		if members, archive.Requirements, err = withRequirements(members, requirements); err != nil {
			return nil, err
		}
	}
	var unpacked int64
	for _, member := range members {
		unpacked += member.Size
		if !member.Mode.IsDir() {
			archive.Files++
		}
	}
	if unpacked > maxUnpackedBytes {
		return nil, tooLarge(members, humanize.IBytes(maxUnpackedBytes)+" before it is compressed")
	}
	archive.members = members
	return archive, archive.write()
}

func choose(folder string) (members []member, err error) {
	if folder, err = filepath.Abs(folder); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	// The repository is above the folder's real path.
	if folder, err = filepath.EvalSymlinks(folder); err != nil {
		return nil, err
	}
	rules, err := rulesAbove(folder)
	if err != nil {
		return nil, err
	}
	if err := rules.enter(folder); err != nil {
		return nil, err
	}
	err = tree.Walk(root, func(entry tree.Entry, err error) error {
		file := filepath.Join(folder, entry.Path)
		isIgnored := entry.Path != "." && rules.ignores(file, entry.Mode.IsDir())
		switch {
		case isIgnored && err == nil && entry.Mode.IsDir() && rules.enterForException(file):
			members = append(members, member{Entry: entry, file: file})
			return nil
		case isIgnored, errors.Is(err, tree.ErrSpecial):
			return fs.SkipDir
		case errors.Is(err, tree.ErrLeadsOutside):
			return fmt.Errorf("%s %w; put a copy in its place, or name it in %s", entry.Path, err, IgnoreFile)
		case err != nil:
			return unreadable(err)
		case len(members) >= maxEntries:
			return tooLarge(members, humanize.Comma(maxEntries)+" files")
		}
		if members = append(members, member{Entry: entry, file: file}); entry.Mode.IsDir() {
			return rules.enter(file)
		}
		return nil
	})
	return members, err
}

func unreadable(err error) error {
	return fmt.Errorf("%w; make it readable, or name it in %s", err, IgnoreFile)
}

// withRequirements leaves a file where it is in the folder, since it may name others beside it.
func withRequirements(members []member, file string) ([]member, string, error) {
	opened, err := os.Open(file)
	if err != nil {
		return nil, "", err
	}
	defer opened.Close()
	info, err := opened.Stat()
	if err != nil {
		return nil, "", err
	}
	for _, member := range members {
		if member.Mode.IsRegular() && member.Size == info.Size() {
			if same, err := os.Stat(member.file); err == nil && os.SameFile(info, same) {
				return members, member.Path, nil
			}
		}
	}
	// It may be a pipe, which has no size.
	content, err := io.ReadAll(io.LimitReader(opened, maxUnpackedBytes+1))
	added := tree.Entry{Path: addedRequirements, Mode: 0o644, Size: int64(len(content)), Modified: info.ModTime()}
	return append(members, member{Entry: added, content: content}), added.Path, err
}

// cappedBuffer refuses to grow past maxBytes.
type cappedBuffer struct{ data bytes.Buffer }

var errFull = errors.New("the archive is full")

func (b *cappedBuffer) Write(data []byte) (int, error) {
	if b.data.Len()+len(data) > maxBytes {
		return 0, errFull
	}
	return b.data.Write(data)
}

func (a *Archive) write() (err error) {
	var packed cappedBuffer
	compressed, digest := gzip.NewWriter(&packed), sha256.New()
	files := tar.NewWriter(compressed)
	for _, member := range a.members {
		if err = member.write(files, digest); err != nil {
			break
		}
	}
	if err = cmp.Or(err, files.Close(), compressed.Close()); errors.Is(err, errFull) {
		return tooLarge(a.members, humanize.IBytes(maxBytes)+" when it is compressed")
	}
	a.Data, a.Digest = packed.data.Bytes(), fmt.Sprintf("sha256:%x", digest.Sum(nil))
	return err
}

func (m member) write(to *tar.Writer, digest hash.Hash) error {
	header := &tar.Header{Typeflag: tar.TypeReg, Name: m.Path, Mode: int64(m.Mode.Perm()), Size: m.Size, ModTime: m.Modified, Linkname: m.Target}
	if m.IsLink() {
		header.Typeflag = tar.TypeSymlink
	} else if m.Mode.IsDir() {
		header.Typeflag = tar.TypeDir
	}
	_, _ = fmt.Fprintf(digest, "%q %v %d %q\n", m.Path, m.Mode, m.Size, m.Target)
	if err := to.WriteHeader(header); err != nil || !m.Mode.IsRegular() {
		return err
	}
	if m.file == "" {
		_, err := io.MultiWriter(to, digest).Write(m.content)
		return err
	}
	file, err := os.Open(m.file)
	if err != nil {
		return unreadable(err)
	}
	defer file.Close()
	if _, err = io.CopyN(io.MultiWriter(to, digest), file, m.Size); errors.Is(err, io.EOF) {
		return fmt.Errorf("%s changed while it was read; try again", m.Path)
	}
	return err
}

// tooLarge names the largest files, and a top folder too if it holds far more than its largest file.
func tooLarge(members []member, limit string) error {
	const shown = 4
	sizes, largestIn := map[string]int64{}, map[string]int64{}
	for _, member := range members {
		sizes[member.Path] = member.Size
		if top, _, isBelow := strings.Cut(member.Path, "/"); isBelow {
			sizes[top+"/"] += member.Size
			largestIn[top+"/"] = max(largestIn[top+"/"], member.Size)
		}
	}
	maps.DeleteFunc(sizes, func(name string, size int64) bool { return size < 2*largestIn[name] })
	names := slices.SortedFunc(maps.Keys(sizes), func(a, b string) int {
		return cmp.Or(cmp.Compare(sizes[b], sizes[a]), len(a)-len(b), strings.Compare(a, b))
	})
	var parts []string
	for _, name := range names[:min(len(names), shown)] {
		parts = append(parts, fmt.Sprintf("%s (%s)", name, humanize.IBytes(uint64(sizes[name]))))
	}
	return &TooLargeError{limit, strings.Join(parts, ", ")}
}
