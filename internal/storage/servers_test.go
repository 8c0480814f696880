package storage

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"html"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

const (
	commit   = "0123456789abcdef0123456789abcdef01234567"
	pageSize = 2
)

// hub serves org/repo at any revision. Files named *.bin are in LFS.
func hub(files map[string]string) http.HandlerFunc {
	names := slices.Sorted(maps.Keys(files))
	return func(w http.ResponseWriter, req *http.Request) {
		_, name, isFile := strings.Cut(req.URL.Path, "/org/repo/resolve/"+commit+"/")
		body, exists := files[name]
		switch {
		case isFile && exists:
			content(body)(w, req)
		case strings.Contains(req.URL.Path, "/org/repo/revision/"):
			_ = json.NewEncoder(w).Encode(map[string]string{"sha": commit})
		case strings.HasSuffix(req.URL.Path, "/org/repo/tree/"+commit):
			from, _ := strconv.Atoi(req.URL.Query().Get("cursor"))
			to := min(from+pageSize, len(names))
			if to < len(names) {
				w.Header().Set("Link", fmt.Sprintf(`<https://%s%s?cursor=%d>; rel="next"`, req.Host, req.URL.Path, to))
			}
			entries := []any{map[string]any{"type": "directory", "path": "folder"}}
			for _, name := range names[from:to] {
				entries = append(entries, treeEntry(name, files[name]))
			}
			_ = json.NewEncoder(w).Encode(entries)
		default:
			http.NotFound(w, req)
		}
	}
}

func treeEntry(name, body string) map[string]any {
	entry := map[string]any{"type": "file", "path": name, "size": len(body)}
	blob := body
	if strings.HasSuffix(name, ".bin") {
		entry["lfs"] = map[string]string{"oid": fmt.Sprintf("%x", sha256.Sum256([]byte(body)))}
		blob = "a pointer"
	}
	entry["oid"] = fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(blob), blob)))
	return entry
}

// store serves the bucket "data". An ETag is the object's MD5 unless header gives one.
func store(objects map[string]string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		name, key, _ := strings.Cut(req.URL.Path[1:], "/")
		body, exists := objects[key]
		switch {
		case name == "data" && req.URL.Query().Has("location"):
			_, _ = fmt.Fprint(w, "<LocationConstraint>eu-west-3</LocationConstraint>")
		case name == "data" && key == "":
			listObjects(w, req, objects)
		case name == "data" && exists:
			if !slices.Contains(header, "ETag") {
				w.Header().Set("ETag", fmt.Sprintf(`"%x"`, md5.Sum([]byte(body))))
			}
			content(body, header...)(w, req)
		default:
			http.NotFound(w, req)
		}
	}
}

func listObjects(w http.ResponseWriter, req *http.Request, objects map[string]string) {
	query := req.URL.Query()
	after := max(query.Get("start-after"), query.Get("continuation-token"))
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(objects)), func(key string) bool {
		return key <= after || !strings.HasPrefix(key, query.Get("prefix"))
	})
	var page strings.Builder
	if len(keys) > pageSize {
		keys = keys[:pageSize]
		fmt.Fprintf(&page, "<IsTruncated>true</IsTruncated><NextContinuationToken>%s</NextContinuationToken>", html.EscapeString(keys[pageSize-1]))
	}
	for _, key := range keys {
		fmt.Fprintf(&page, "<Contents><Key>%s</Key><Size>%d</Size></Contents>", html.EscapeString(key), len(objects[key]))
	}
	_, _ = fmt.Fprintf(w, "<ListBucketResult>%s</ListBucketResult>", &page)
}

// listingSource is a source that can hold many files, for the tests that all must pass.
type listingSource struct {
	address, endpoint string
	handler           func(map[string]string) http.HandlerFunc
	laterPage         string
}

func plainStore(objects map[string]string) http.HandlerFunc { return store(objects) }

var listingSources = map[string]listingSource{
	"hf": {"hf://org/repo", "HF_ENDPOINT", hub, "cursor="},
	"s3": {"s3://data", "AWS_ENDPOINT_URL", plainStore, "continuation-token="},
	"gs": {"gs://data", "GCS_ENDPOINT", plainStore, "continuation-token="},
}

func (s listingSource) start(r *rig, files map[string]string, match string, faults ...fault) {
	r.Setenv(s.endpoint, r.serve(inject(s.handler(files), match, faults...)))
}
