package storage

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

// onlyRanges treats every file as a CDN treats a very large one. It also sends no more than 10 bytes at a time.
func onlyRanges(w http.ResponseWriter, req *http.Request, next http.HandlerFunc) {
	var first, last int64
	if _, err := fmt.Sscanf(req.Header.Get("Range"), "bytes=%d-%d", &first, &last); err != nil || last-first >= 50e9 {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	req.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", first, min(last, first+9)))
	next(w, req)
}

func servedInRanges(next http.HandlerFunc) http.HandlerFunc {
	return inject(next, "w.bin", times(100, onlyRanges)...)
}

func TestFileServedOnlyInRangesIsDownloaded(t *testing.T) {
	r := newRig(t)
	t.Setenv("HF_ENDPOINT", r.serve(servedInRanges(hub(weights))))
	r.succeeds("hf://org/repo", weights)
	r.equal("waits", 0, len(r.waits))

	// Content-Digest is that of one range, and says nothing of the file.
	r = newRig(t)
	r.succeeds(r.serve(servedInRanges(content(digits, "ETag", `"1"`, "Content-Digest", "sha-256=:"+checkSHA256+":")))+"/w.bin", weights)
	r.equal("waits", 0, len(r.waits))
}

func TestCutRangeResumes(t *testing.T) {
	r := newRig(t)
	t.Setenv("HF_ENDPOINT", r.serve(servedInRanges(inject(hub(weights), "w.bin", pass, cutAfter(3), pass, answer(http.StatusBadGateway)))))
	r.succeeds("hf://org/repo", weights)
	r.equal("waits", 2, len(r.waits))
	r.equal("resumed", true, strings.Contains(strings.Join(r.headers("w.bin", "Range"), " "), "bytes=13-"))
}

func TestRangesOfTwoVersionsAreNotSpliced(t *testing.T) {
	r := newRig(t)
	old := func(w http.ResponseWriter, req *http.Request, _ http.HandlerFunc) {
		content(strings.Repeat("-", len(digits)), "ETag", `"1"`)(w, req)
	}
	r.succeeds(r.serve(servedInRanges(inject(content(digits, "ETag", `"2"`), "", old, old, old)))+"/w.bin", weights)
}

func TestHubIsNeverAskedForOver50GBAtOnce(t *testing.T) {
	r, s := newRig(t), listingSources["hf"]
	s.start(r, weights, "/tree/", errorBody(http.StatusOK, `[{"type": "file", "path": "huge.bin", "size": 60000000000}]`))
	r.failsAtOnce(s.address, "not found")
	r.equal("ranges", []string{"bytes=0-1073741823"}, r.headers("huge.bin", "Range"))
}
