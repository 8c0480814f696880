package volume_test

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/trainyard-dev/trainyard/internal/workspace/volume"
)

var archiving = volume.Request{SubPath: "runs/a", Folder: "output", Archive: "old", Group: volume.Unchanged, Owner: volume.Unchanged}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

func write(t *testing.T, claim, name string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(filepath.Join(claim, name)), 0o755))
	check(t, os.WriteFile(filepath.Join(claim, name), nil, 0o644))
}

func expectFiles(t *testing.T, claim, pattern string, want ...string) {
	t.Helper()
	if got, err := fs.Glob(os.DirFS(claim), pattern); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestPodsThatRaceSetTheOldOutputAsideOnce(t *testing.T) {
	for round := range 100 {
		claim, hadOutput := t.TempDir(), round%2 == 0
		var want []string
		if hadOutput {
			write(t, claim, "runs/a/output/model")
			want = []string{"runs/a/old/model"}
		}
		var pods sync.WaitGroup
		for pod := range 4 {
			want = append(want, fmt.Sprint("runs/a/output/", pod))
			pods.Go(func() {
				check(t, volume.Prepare(claim, archiving, io.Discard))
				write(t, claim, fmt.Sprint("runs/a/output/", pod))
			})
		}
		pods.Wait()
		expectFiles(t, claim, "runs/a/*/*", want...)
	}
}

func TestDeletingTheArchiveDoesNotSetNewOutputAside(t *testing.T) {
	claim := t.TempDir()
	write(t, claim, "runs/a/output/model")
	check(t, volume.Prepare(claim, archiving, io.Discard))
	write(t, claim, "runs/a/output/new")
	check(t, os.RemoveAll(filepath.Join(claim, "runs/a/old")))
	check(t, volume.Prepare(claim, archiving, io.Discard))
	expectFiles(t, claim, "runs/a/*/*", "runs/a/output/new")
}

func TestAPodThatDiedAfterTheRenameIsFollowedUp(t *testing.T) {
	claim := t.TempDir()
	write(t, claim, "runs/a/old/model")
	check(t, volume.Prepare(claim, archiving, io.Discard))
	write(t, claim, "runs/a/output/new")
	check(t, volume.Prepare(claim, archiving, io.Discard))
	expectFiles(t, claim, "runs/a/*/*", "runs/a/old/model", "runs/a/output/new")
}

func TestALinkOutOfTheClaimIsNotFollowed(t *testing.T) {
	claim, outside := t.TempDir(), t.TempDir()
	write(t, outside, "a/output/model")
	check(t, os.Symlink(outside, filepath.Join(claim, "runs")))
	if volume.Prepare(claim, archiving, io.Discard) == nil {
		t.Error("got no error")
	}
	expectFiles(t, outside, "a/*", "a/output")
}

func TestModesChangeOnlyForAGroup(t *testing.T) {
	for group, want := range map[int]fs.FileMode{volume.Unchanged: 0o700, os.Getgid(): 0o770 | fs.ModeSetgid} {
		claim := t.TempDir()
		check(t, os.Chmod(claim, 0o700))
		check(t, volume.Prepare(claim, volume.Request{SubPath: "a", Folder: "dataset", Group: group, Owner: volume.Unchanged}, io.Discard))
		for _, name := range []string{".", "a", "a/dataset", "a/.trainyard-dataset"} {
			if info, err := os.Stat(filepath.Join(claim, name)); err != nil || info.Mode() != fs.ModeDir|want {
				t.Errorf("%s, for group %d: got %v, %v; want the mode %v", name, group, info, err, want)
			}
		}
	}
}
