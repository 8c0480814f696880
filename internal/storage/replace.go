package storage

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
	"unicode/utf8"

	"github.com/samber/lo"

	"github.com/trainyard-dev/trainyard/internal/storage/uri"
)

// imageUser is the user of Trainyard's image, which a download runs as unless the job names another.
const imageUser = 65532

func ownerOf(info fs.FileInfo) uint32 { return info.Sys().(*syscall.Stat_t).Uid }

// history tells the files that downloads put in the target folder from everyone else's.
type history struct {
	state   *state
	address uri.URI
	log     *log.Logger
	// earlier holds the earlier downloads' files that the URI names too. It doesn't change while files are fetched.
	earlier map[string]entry
	// noteAside logs, once, where files were set aside.
	noteAside sync.Once
}

// clearEarlier takes out of the folder what earlier downloads put there and the URI doesn't name. It comes
// before any file is fetched, since the new files may need the space or the names.
func (d *folder) clearEarlier(ctx context.Context, wanted []file, ownerOf func(fs.FileInfo) uint32) error {
	h := d.history
	recorded, err := h.state.readRecord()
	if err == nil && recorded == nil {
		recorded, err = d.guessRecord(ctx, wanted, ownerOf)
	}
	if err != nil {
		return err
	}
	folders := map[string]bool{partialDir: true}
	for name := range recorded {
		addParents(folders, name)
	}
	partials := sync.OnceValue(func() map[string]file { return lo.KeyBy(wanted, partialName) })

	var walked []string
	var removed, changed int
	h.earlier = map[string]entry{}
	// The record is only ever looked up, by the names that this walk finds, and the walk follows no link.
	// So no record can lead to a file outside the folder.
	err = fs.WalkDir(d.root.FS(), ".", func(name string, found fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
			return err
		case found.IsDir() && !folders[name]:
			return fs.SkipDir
		case found.IsDir():
			walked = append(walked, name)
			return ctx.Err()
		case path.Dir(name) == partialDir && !lo.HasKey(partials(), name):
			return d.root.Remove(name)
		case recorded[name] == nil:
			return nil
		}
		e, unchanged, err := d.match(ctx, found, recorded[name])
		switch {
		case err != nil:
			return err
		case isWanted(wanted, name):
			if unchanged {
				h.earlier[name] = e
			}
		case !unchanged:
			changed++
		case e.Found:
			return h.setAside(name)
		default:
			removed++
			return d.root.Remove(name)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, dir := range slices.Backward(walked) {
		// This fails, as it should, for a folder that still holds something.
		_ = d.root.Remove(dir)
	}
	if removed > 0 {
		h.log.Printf("files of an earlier download that were removed: %d", removed)
	}
	if changed > 0 {
		h.log.Printf("files of an earlier download that someone has changed, and that stay: %d", changed)
	}
	return h.state.replaceRecord(h.earlier)
}

func addParents(folders map[string]bool, name string) {
	for i := strings.LastIndex(name, "/"); i > 0 && !folders[name[:i]]; i = strings.LastIndex(name[:i], "/") {
		folders[name[:i]] = true
	}
}

// isWanted takes files in the order of their names.
func isWanted(files []file, name string) bool {
	_, found := slices.BinarySearchFunc(files, name, func(f file, name string) int { return strings.Compare(f.name, name) })
	return found
}

// match returns the entry that the file still agrees with. A file that was restored or copied to another
// volume may have another time, and then its checksum decides.
func (d *folder) match(ctx context.Context, found fs.DirEntry, entries []entry) (entry, bool, error) {
	info, err := found.Info()
	if err != nil || !info.Mode().IsRegular() {
		return entry{}, false, err
	}
	for _, e := range slices.Backward(entries) {
		f := file{name: e.Name, size: e.Size, checksum: namedChecksum(e.Algorithm, e.Checksum)}
		if e.describes(info) || info.Size() == e.Size && f.checksum.known() && d.hasChecksum(ctx, f) {
			e.Modified = info.ModTime().UnixNano()
			return e, true, nil
		}
	}
	return entry{}, false, ctx.Err()
}

// guessRecord is for a folder that was filled with no record, as release 0.1 did. A file of the image's user
// is taken for a download's, unless the volume gives that owner to everything.
func (d *folder) guessRecord(ctx context.Context, wanted []file, ownerOf func(fs.FileInfo) uint32) (map[string][]entry, error) {
	volume, err := d.history.state.root.Stat(".")
	if err != nil {
		return nil, err
	}
	guessed, others := map[string][]entry{}, 0
	err = fs.WalkDir(d.root.FS(), ".", func(name string, found fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrPermission), err == nil && found.IsDir() && (name == partialDir || name == innerStateDir || !utf8.ValidString(name)):
			return fs.SkipDir
		case err != nil || found.IsDir():
			return errors.Join(err, ctx.Err())
		}
		info, err := found.Info()
		if err != nil {
			return err
		}
		if info.Mode().IsRegular() && ownerOf(info) == imageUser && ownerOf(volume) != imageUser {
			guessed[name] = []entry{{Name: name, Size: info.Size(), Modified: info.ModTime().UnixNano(), Found: true}}
		} else if !isWanted(wanted, name) {
			others++
		}
		return nil
	})
	if others > 0 {
		d.history.log.Printf("files in the folder that are not known to come from a download, and stay: %d", others)
	}
	return guessed, err
}

func (h *history) setAside(name string) error {
	aside, err := h.state.setAside(name)
	if err == nil {
		h.noteAside.Do(func() {
			h.log.Printf("files that are in this download's way and may be someone's own, such as %.200q, are moved to %s; delete it if they aren't", name, aside)
		})
	}
	return err
}

// entryFor describes a file of this download.
func (h *history) entryFor(f file, info fs.FileInfo) entry {
	e := entry{Name: f.name, Size: info.Size(), Modified: info.ModTime().UnixNano(), Origin: h.origin(f)}
	if f.checksum.known() {
		e.Algorithm, e.Checksum = f.checksum.algorithm.name, hex.EncodeToString([]byte(f.checksum.want))
	}
	return e
}

// origin is a digest, since a query can both choose the file and be a credential.
func (h *history) origin(f file) string {
	_, query, _ := strings.Cut(h.address.WithCredentials(), "?")
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", strings.TrimSuffix(h.address.String(), "/"), query, f.version))
	return hex.EncodeToString(digest[:12])
}
