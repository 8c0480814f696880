package code_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/samber/lo"

	"github.com/trainyard-dev/trainyard/internal/code"
	"github.com/trainyard-dev/trainyard/test/folders"
)

// shipped returns what a pod would get of a folder.
func shipped(t *testing.T, folder, requirements string) folders.Tree {
	t.Helper()
	archive, err := code.Pack(folder, requirements)
	if err != nil {
		t.Fatal(err)
	}
	target := folders.Temporary(t)
	if err := code.Unpack(bytes.NewReader(archive.Data), target); err != nil {
		t.Fatal(err)
	}
	return folders.Read(target)
}

func filesOf(tree folders.Tree) []string {
	return slices.Sorted(maps.Keys(lo.OmitBy(tree, func(_, entry string) bool { return entry[3] == '/' })))
}

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestAFolderArrivesAsItWas(t *testing.T) {
	want, folder := folders.Awkward(), folders.Temporary(t)
	want.Write(folder)
	folders.Tree{"données/absolute": "-> " + folder + "/sealed/inside"}.Write(folder)
	want["données/absolute"] = "-> ../sealed/inside"
	expect(t, "the folder", shipped(t, folder, ""), want)
	expect(t, "the folder through a link", shipped(t, folders.Tree{"link": "-> " + folder}.Write(t.TempDir())+"/link", ""), want)
}

func TestTheDigestFollowsAllButTimes(t *testing.T) {
	digest := func(change folders.Tree) string {
		folder := lo.Assign(folders.Tree{"a": "644 x", "l": "-> a"}, change).Write(t.TempDir())
		lo.Must0(os.Chtimes(filepath.Join(folder, "a"), time.Time{}, time.Unix(int64(len(change)), 0)))
		return lo.Must(code.Pack(folder, "")).Digest
	}
	expect(t, "the digest of a later checkout", digest(folders.Tree{"a": "644 x"}), digest(nil))
	for _, change := range []folders.Tree{{"a": "644 y"}, {"a": "755 x"}, {"l": "-> b"}, {"b": "644 "}} {
		if digest(change) == digest(nil) {
			t.Errorf("%v leaves the digest as it was", change)
		}
	}
}

func TestWhatIsIgnoredIsWhatGitIgnores(t *testing.T) {
	patterns := []string{"*", "!*/", "!*.py", "*.pt", "data", "data/", "/data", "data/**", "data/*", "!data/keep", "**/logs", "src/**/b.pt", "!b.pt", "[!a].py",
		"[a-b].p?", `\#x`, "#x", "a b ", "{a,b}.py", "src/data", "!data/", "**/data/*.pt", "logs/**/", "", "!src", "/*", "*.PY", "keep\r", "keep\r\r", "!.*"}
	tree := folders.Tree{}
	for _, folder := range []string{"", "data/", "src/", "src/data/", "src/data/logs/", "logs/old/"} {
		for _, name := range []string{"a.py", "b.py", "b.pt", "keep", "#x", "a b", "{a,b}.py"} {
			tree[folder+name] = "644 "
		}
	}
	repository := tree.Write(t.TempDir())
	git := func(args ...string) string {
		cmd := exec.Command("git", args...)
		cmd.Dir, cmd.Env = repository, []string{"GIT_CONFIG_NOSYSTEM=1", "HOME=" + t.TempDir()}
		return string(lo.Must(cmd.Output()))
	}
	git("init", "--quiet")
	random := rand.New(rand.NewPCG(1, 2))
	for range 150 {
		var lines [2]string
		for i := range 1 + random.IntN(6) {
			lines[i/4] += patterns[random.IntN(len(patterns))] + "\n"
		}
		folders.Tree{".gitignore": "644 " + lines[0], "src/.gitignore": "644 " + lines[1]}.Write(repository)
		archive, listed := lo.Must(code.Pack(repository, "")), strings.Split(git("ls-files", "-z", "--others", "--exclude-standard"), "\x00")
		for _, name := range append(lo.Keys(tree), ".git", ".git/config") {
			if archive.Has(name) != slices.Contains(listed, name) {
				t.Fatalf("with the rules %q, %s is shipped: %v", lines, name, archive.Has(name))
			}
		}
	}
}

func TestIgnoreFiles(t *testing.T) {
	repository := folders.Tree{
		".git/info/exclude": "644 notes", ".gitignore": "644 \ufeff.env\r\nbuild/\r\n*.json\r\n",
		"project/.trainyardignore": "644 \xff\xfe!\x00*\x00.\x00j\x00s\x00o\x00n\x00\n\x00.\x00t\x00*\x00", "project/.env": "644 ", "project/notes": "644 ",
		"project/config.json": "644 ", "project/vendored/.git": "644 ", "build/a.py": "644 ",
	}.Write(t.TempDir())
	expect(t, "a folder of a repository", filesOf(shipped(t, filepath.Join(repository, "project"), "")), []string{"config.json"})
	link := folders.Tree{"link": "-> " + repository + "/project"}.Write(t.TempDir()) + "/link"
	expect(t, "that folder through a link", filesOf(shipped(t, link, "")), []string{"config.json"})
	exceptions := folders.Tree{
		".gitignore": "644 data/\n*.pyc\n.*", ".trainyardignore": "644 !data/en/vocab.json\n!/data/tools/",
		"data/big": "644 ", "data/en/big": "644 ", "data/en/vocab.json": "644 ", "data/tools/a.py": "644 ", "data/tools/a.pyc": "644 ",
	}.Write(t.TempDir())
	expect(t, "exceptions in an ignored folder", filesOf(shipped(t, exceptions, "")), []string{"data/en/vocab.json", "data/tools/a.py"})
	expect(t, "a folder that is ignored as a whole", filesOf(shipped(t, filepath.Join(repository, "build"), "")), []string{"a.py"})
}

func TestRequirementsTravelWhereverTheyAre(t *testing.T) {
	folder := folders.Tree{"deps/train.txt": "644 -r base.txt", "local.txt": "644 numpy", ".gitignore": "644 local.txt"}.Write(t.TempDir())
	for file, want := range map[string]string{"deps/train.txt": "644 -r base.txt", "local.txt": "644 numpy"} {
		file = filepath.Join(folder, file)
		expect(t, file, shipped(t, folder, file)[lo.Must(code.Pack(folder, file)).Requirements], want)
	}
	expect(t, "the name of one in the folder", lo.Must(code.Pack(folder, filepath.Join(folder, "deps/train.txt"))).Requirements, "deps/train.txt")
}

func TestFoldersThatCannotTravelAreRefused(t *testing.T) {
	many := folders.Tree{"model.bin": "644 " + strings.Repeat("x", 2<<20)}
	for i := range 6 {
		data := make([]byte, 1<<20)
		_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(data)
		many[fmt.Sprintf("images/%d.png", i)] = "644 " + string(data)
	}
	for want, tree := range map[string]folders.Tree{
		"4.0 MiB when it is compressed, which is the limit; the largest parts are images/ (6.0 MiB), model.bin (2.0 MiB), images/0.png": many,

		"data is a link that leads out of the folder; put a copy":  {"data": "-> /mnt/data"},
		"a/up is a link that leads out of the folder; put a copy":  {"a/up": "-> ../../b"},
		"climb is a link that leads out of the folder; put a copy": {"here": "-> .", "climb": "-> here/.."},
	} {
		if _, err := code.Pack(tree.Write(t.TempDir()), ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	folder := folders.Tree{"sparse": "644 "}.Write(t.TempDir())
	lo.Must0(os.Truncate(filepath.Join(folder, "sparse"), 1<<40))
	if _, err := code.Pack(folder, ""); err == nil || !strings.Contains(err.Error(), "sparse (1.0 TiB)") {
		t.Errorf("got %v", err)
	}
}

func TestNoArchiveWritesOutsideItsTarget(t *testing.T) {
	file := func(name string) tar.Header { return tar.Header{Typeflag: tar.TypeReg, Name: name} }
	link := func(name, target string) tar.Header {
		return tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}
	}
	parent := t.TempDir()
	for _, headers := range [][]tar.Header{
		{file("../out")}, {file(parent + "/out")}, {file("a/../../out")}, {link("up", ".."), file("up/out")}, {link("top", parent), file("top/out")},
		{link("here", "."), link("here/up", "..")}, {{Typeflag: tar.TypeLink, Name: "hard", Linkname: "../out"}}, {{Typeflag: tar.TypeChar, Name: "device"}},
	} {
		var archive bytes.Buffer
		compressed := gzip.NewWriter(&archive)
		files := tar.NewWriter(compressed)
		for _, header := range headers {
			lo.Must0(files.WriteHeader(&header))
		}
		lo.Must0(files.Close())
		lo.Must0(compressed.Close())
		target := lo.Must(os.MkdirTemp(parent, ""))
		if err := code.Unpack(&archive, target); err == nil {
			t.Errorf("%v was unpacked", headers)
		}
		lo.Must0(os.RemoveAll(target))
		expect(t, "the folder above", folders.Read(parent), folders.Tree{})
	}
}
