package storage

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

const digits = "0123456789abcdefghijklmnopqrstuvwxyz"

var (
	weights = map[string]string{"w.bin": digits}
	tree    = map[string]string{"w.bin": digits, "config.json": "{}", "empty": "", "a/b c/100% é#?.txt": "odd", "a/z.txt": "z"}
)

func forEachSource(t *testing.T, test func(*rig, listingSource)) {
	for name, source := range listingSources {
		t.Run(name, func(t *testing.T) { test(newRig(t), source) })
	}
}

func TestEveryPageIsDownloadedThoughOneFails(t *testing.T) {
	forEachSource(t, func(r *rig, s listingSource) {
		s.start(r, tree, s.laterPage, answer(http.StatusBadGateway), cutAfter(9))
		r.succeeds(s.address, tree)
		r.equal("waits", 2, len(r.waits))
		_, err := os.Stat(filepath.Join(r.dir, partialDir))
		r.equal("the partial folder is gone", true, os.IsNotExist(err))
	})
}

func TestFilesDownloadInParallel(t *testing.T) {
	forEachSource(t, func(r *rig, s listingSource) {
		files := map[string]string{"1.bin": "1", "2.bin": "2", "3.bin": "3"}
		var waiting atomic.Int32
		all := make(chan struct{})
		meet := func(w http.ResponseWriter, req *http.Request, next http.HandlerFunc) {
			if req.URL.RawQuery == "" && strings.HasSuffix(req.URL.Path, ".bin") {
				if int(waiting.Add(1)) == len(files) {
					close(all)
				}
				select {
				case <-all:
				case <-req.Context().Done():
					r.Error("a file was not requested until another had timed out")
				}
			}
			next(w, req)
		}
		s.start(r, files, ".bin", times(2*len(files), meet)...)
		r.succeeds(s.address, files)
	})
}

func TestCutConnectionsResumeHoweverMany(t *testing.T) {
	forEachSource(t, func(r *rig, s listingSource) {
		s.start(r, weights, "w.bin", times(2*maxAttempts, cutAfter(2))...)
		r.succeeds(s.address, weights)
		ranges := r.headers("w.bin", "Range")
		r.equal("first ranges", []string{"", "bytes=2-", "bytes=4-"}, ranges[:3])
		r.equal("requests", 2*maxAttempts+1, len(ranges))
	})
}

func TestIgnoredRangeStartsOver(t *testing.T) {
	forEachSource(t, func(r *rig, s listingSource) {
		s.start(r, weights, "w.bin", cutAfter(5), func(w http.ResponseWriter, req *http.Request, next http.HandlerFunc) {
			req.Header.Del("Range")
			next(w, req)
		})
		r.succeeds(s.address, weights)
		r.equal("waits", 1, len(r.waits))
	})
}

func TestRetryAfterIsRespected(t *testing.T) {
	forEachSource(t, func(r *rig, s listingSource) {
		s.start(r, weights, "w.bin",
			answer(http.StatusTooManyRequests, "Retry-After", "42"),
			answer(http.StatusServiceUnavailable, "Retry-After", epoch.Add(142*time.Second).Format(http.TimeFormat)))
		r.succeeds(s.address, weights)
		r.equal("waits", []time.Duration{42 * time.Second, 100 * time.Second}, r.waits)
	})
}

func TestVeryLongRetryAfterEndsTheRun(t *testing.T) {
	r, s := newRig(t), listingSources["hf"]
	s.start(r, weights, "w.bin", answer(http.StatusTooManyRequests, "Retry-After", "86400"))
	r.failsForNow(s.address, "pause of 24h")
	r.equal("requests", 1, len(r.headers("w.bin", "Range")))
}

func TestWrongChecksumIsFetchedAgainOnce(t *testing.T) {
	forEachSource(t, func(r *rig, s listingSource) {
		for _, name := range []string{"w.bin", "w.txt"} {
			r.dir = r.TempDir()
			files := map[string]string{name: digits}
			s.start(r, files, name, times(3, flipByte)...)
			r.failsForNow(s.address, "wrong checksum")
			r.equal("requests", 2, len(r.headers(name, "Range")))
			r.equal("the bad file", "", r.files()[name])
			r.succeeds(s.address, files)
		}
	})
}

func TestListedSizeIsVerified(t *testing.T) {
	for body, want := range map[string]string{digits + "!": "more than the 36 bytes", "short": "got 5 of 36 bytes"} {
		r, s := newRig(t), listingSources["hf"]
		s.start(r, weights, "w.bin", times(2*maxAttempts, func(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) {
			_, _ = w.Write([]byte(body))
		})...)
		r.failsForNow(s.address, want)
	}
}

func TestNextRunResumesPartialFile(t *testing.T) {
	forEachSource(t, func(r *rig, s listingSource) {
		s.start(r, weights, "w.bin", append(times(1, cutAfter(7)), times(maxAttempts-1, answer(http.StatusInternalServerError))...)...)
		r.failsForNow(s.address, "gave up after 8 attempts")
		r.equal("files", map[string]string{partialName(file{name: "w.bin"}): digits[:7]}, r.files())
		r.equal("the waits grow", true, slices.IsSorted(r.waits[:5]) && slices.Max(r.waits) <= maxBackoff)
		r.succeeds(s.address, weights)
		r.equal("ranges", []string{"bytes=7-"}, r.headers("w.bin", "Range"))
	})
}

func TestStalePartialFileIsNotTrusted(t *testing.T) {
	forEachSource(t, func(r *rig, s listingSource) {
		s.start(r, weights, "")
		for _, stale := range []string{"old", strings.ToUpper(digits), digits + digits} {
			r.dir = r.TempDir()
			r.must(os.Mkdir(filepath.Join(r.dir, partialDir), 0o700))
			r.must(os.WriteFile(filepath.Join(r.dir, partialName(file{name: "w.bin"})), []byte(stale), 0o600))
			r.succeeds(s.address, weights)
		}
	})
}

func TestRerunFetchesOnlyWhatIsMissingOrDifferent(t *testing.T) {
	forEachSource(t, func(r *rig, s listingSource) {
		s.start(r, tree, "")
		r.succeeds(s.address, tree)
		r.must(os.Remove(filepath.Join(r.dir, "a/z.txt")))
		changed := maps.Clone(tree)
		changed["config.json"] = "[]"
		s.start(r, changed, "")
		r.succeeds(s.address, changed)
		for name, want := range map[string]int{"w.bin": 0, "empty": 0, "z.txt": 1, "config.json": 1} {
			r.equal("requests for "+name, want, len(r.headers(name, "Range")))
		}
	})
}

func TestRefusalsFailAtOnce(t *testing.T) {
	forEachSource(t, func(r *rig, s listingSource) {
		for status, want := range map[int]string{401: "access denied", 403: "access denied", 404: "not found", 400: "refused"} {
			// A 400 is asked about again, as a range.
			s.start(r, weights, "w.bin", times(2, errorBody(status, "<Error><Code>Refused</Code></Error>"))...)
			r.failsAtOnce(s.address, want)
		}
		r.failsAtOnce(s.address+"/nowhere", "no file is there")
		r.failsAtOnce(s.address+"-other", "not found")
	})
}

func TestHostileNamesAreRefusedBeforeAnyDownload(t *testing.T) {
	forEachSource(t, func(r *rig, s listingSource) {
		outside := filepath.Join(filepath.Dir(r.dir), "escaped")
		for _, name := range []string{"../escaped", "a/../../escaped", outside, "a//b", ".", partialDir + "/x", "w.bin/inner"} {
			s.start(r, map[string]string{"w.bin": digits, name: "evil"}, "")
			r.failsAtOnce(s.address, "rename it at the source")
			r.equal("files", map[string]string{}, r.files())
		}
		_, err := os.Stat(outside)
		r.equal("nothing escaped", true, os.IsNotExist(err))
	})
}

func TestSymbolicLinkDoesNotLeadOutside(t *testing.T) {
	r, s, outside := newRig(t), listingSources["hf"], t.TempDir()
	r.dir = t.TempDir()
	r.must(os.Symlink(outside, filepath.Join(r.dir, "link")))
	s.start(r, map[string]string{"link/x": "evil"}, "")
	r.failsAtOnce(s.address, "in its way")
	r.dir = outside
	r.equal("files outside", map[string]string{}, r.files())
}

func TestSilentConnectionIsGivenUp(t *testing.T) {
	r, s := newRig(t), listingSources["hf"]
	r.stall = 200 * time.Millisecond
	s.start(r, weights, "w.bin", func(w http.ResponseWriter, req *http.Request, next http.HandlerFunc) {
		relay(w, req, next, func(body []byte) []byte { return body[:3] })
		<-req.Context().Done()
	})
	r.succeeds(s.address, weights)
	r.equal("a timeout is logged", true, strings.Contains(r.log.String(), "timeout"))
}

func TestProgressIsLogged(t *testing.T) {
	r, s := newRig(t), listingSources["hf"]
	s.start(r, weights, "w.bin", answer(http.StatusTooManyRequests, "Retry-After", "10"), cutAfter(9))
	r.succeeds(s.address, weights)
	for _, want := range []string{"files to download: 1, 36 B", "9 B of 36 B, 0 of 1 files", "files fetched: 1, already there: 0"} {
		if !strings.Contains(r.log.String(), want) {
			t.Errorf("no %q in:\n%s", want, &r.log)
		}
	}
}

func TestCancellingIsNeverSuccess(t *testing.T) {
	forEachSource(t, func(r *rig, s listingSource) {
		ctx, cancel := context.WithCancel(r.Context())
		s.start(r, tree, s.laterPage, func(w http.ResponseWriter, req *http.Request, next http.HandlerFunc) {
			cancel()
			next(w, req)
		})
		r.Setenv("STORAGE_URI", s.address)
		if err := r.run(ctx); err == nil || IsPermanent(err) {
			r.Errorf("got %v, want a passing error", err)
		}
		r.equal("sleep ends", true, errors.Is(sleep(ctx, time.Hour), context.Canceled))
	})
}

func TestPatternsSelectFiles(t *testing.T) {
	files := map[string]string{"a.bin": "1", "x/b.bin": "2", "x/c.json": "3", "c.json": "4", "part-1": "5"}
	for _, test := range []struct{ allow, ignore, want string }{
		{"", "*.bin", "c.json part-1 x/c.json"},
		{"", ".bin, c.json,", "part-1 x/c.json"},
		{"", "x/,part-[0-4]", "a.bin c.json"},
		{"?.bin,part-[!2]", "", "a.bin part-1"},
		{"x/*", "*.json", "x/b.bin"},
	} {
		r, s := newRig(t), listingSources["hf"]
		t.Setenv("ALLOW_PATTERNS", test.allow)
		t.Setenv("IGNORE_PATTERNS", test.ignore)
		s.start(r, files, "")
		r.must(r.try(s.address))
		r.equal(test.allow+" without "+test.ignore, strings.Fields(test.want), slices.Sorted(maps.Keys(r.files())))
	}
}

func TestBadSettingIsNamed(t *testing.T) {
	for _, test := range []struct{ source, name, value string }{
		{"hf", "IGNORE_PATTERNS", "[a"},
		{"hf", "ALLOW_PATTERNS", "*.none"},
		{"hf", "DOWNLOAD_CONCURRENCY", "0"},
		{"hf", "CA_CERTIFICATES", "/a/path"},
		{"hf", "HF_ENDPOINT", "https://me:" + secret + "@127.0.0.1"},
		{"s3", "AWS_SECRET_ACCESS_KEY", secret},
		{"s3", "ROLE_ARN", "arn:aws:iam::1:role/reader"},
		{"s3", "USE_METADATA_SERVER", "maybe"},
		{"gs", "GOOGLE_APPLICATION_CREDENTIALS", `{"private_key": "` + secret + `"}`},
		{"gs", "GOOGLE_APPLICATION_CREDENTIALS_JSON", secret},
	} {
		t.Run(test.name, func(t *testing.T) {
			r, s := newRig(t), listingSources[test.source]
			s.start(r, weights, "")
			t.Setenv(test.name, test.value)
			r.failsAtOnce(s.address, test.name)
		})
	}
}
