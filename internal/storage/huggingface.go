package storage

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/trainyard-dev/trainyard/internal/storage/uri"
)

var hubTokenVars = []string{"ACCESS_TOKEN", "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}

const maxListingPage = 32 << 20

type huggingFace struct {
	web      webClient
	retry    retrier
	api      string // the repository in the Hub's API
	content  string // the repository's files
	revision string
	path     string
}

func newHuggingFace(address uri.URI, kind Kind, transport http.RoundTripper, retry retrier) (source, error) {
	endpoint, err := envURL("https://huggingface.co", "HF_ENDPOINT")
	if err != nil {
		return nil, err
	}
	web, err := newWebClient(transport, endpoint, bearer(env(hubTokenVars...)), remedies{
		// The Hub answers 401 for a misspelt name too, so as not to reveal private ones.
		denied:  fmt.Sprintf("check the %s's name; if it is private or gated, put a token with access in the Secret as HF_TOKEN", kind),
		missing: fmt.Sprintf("check the name and revision in storageUri, and that the repository is a %s", kind),
	})
	content := endpoint
	if kind == Dataset {
		content = endpoint.JoinPath("datasets")
	}
	return huggingFace{
		web:      web,
		retry:    retry,
		api:      fmt.Sprintf("%s/api/%ss/%s", endpoint, kind, address.Root),
		content:  fmt.Sprintf("%s/%s", content, address.Root),
		revision: cmp.Or(address.Revision, "main"),
		path:     address.Path,
	}, err
}

type hubEntry struct {
	Type string `json:"type"`
	Path string `json:"path"`
	Size int64  `json:"size"`
	OID  string `json:"oid"`
	LFS  *struct {
		OID string `json:"oid"`
	} `json:"lfs"`
}

func (h huggingFace) list(ctx context.Context) ([]file, error) {
	// Everything is read at one commit, so a push meanwhile can't mix two versions.
	commit, _, err := getJSON[struct {
		SHA string `json:"sha"`
	}](ctx, h, h.api+"/revision/"+url.PathEscape(h.revision))
	if err != nil {
		return nil, err
	}
	if commit.SHA == "" {
		return nil, permanentf("the server names no commit for revision %q; check HF_ENDPOINT", h.revision)
	}
	h.retry.log.Printf("revision %q is commit %q", h.revision, commit.SHA)

	var files []file
	seen := map[string]bool{}
	for page := h.api + "/tree/" + url.PathEscape(commit.SHA) + "?recursive=true&expand=false"; page != ""; {
		if seen[page] {
			return nil, permanentf("the listing's pages go round in a circle; check HF_ENDPOINT")
		}
		seen[page] = true
		var entries []hubEntry
		if entries, page, err = getJSON[[]hubEntry](ctx, h, page); err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if entry.Type == "file" && (h.path == "" || strings.HasPrefix(entry.Path+"/", h.path+"/")) {
				files = append(files, entry.file(commit.SHA))
			}
		}
	}
	return files, nil
}

func (e hubEntry) file(commit string) file {
	f := file{name: e.Path, size: e.Size, version: commit, checksum: gitBlobSum.fromHex(e.OID)}
	if e.LFS != nil {
		f.checksum = sha256Sum.fromHex(e.LFS.OID)
	}
	return f
}

var nextLink = regexp.MustCompile(`<([^>]*)>[^,<]*;\s*rel="?next\b`)

func getJSON[T any](ctx context.Context, h huggingFace, address string) (value T, next string, err error) {
	err = h.retry.do(ctx, "listing", func() error {
		resp, err := h.web.get(ctx, address)
		if err != nil {
			return err
		}
		defer func() { _ = resp.Body.Close() }()
		body, err := io.ReadAll(io.LimitReader(resp.Body, maxListingPage))
		if err != nil {
			return err
		}
		// Where a proxy sends no length, only the text shows that it was cut off.
		if err := json.NewDecoder(bytes.NewReader(body)).Decode(&value); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return fmt.Errorf("the listing ends early: %w", err)
		} else if err != nil {
			return permanentf("the answer is not from a Hugging Face Hub (%w); check HF_ENDPOINT and any proxy", err)
		}
		if link := nextLink.FindStringSubmatch(strings.Join(resp.Header.Values("Link"), ",")); link != nil {
			u, err := resp.Request.URL.Parse(link[1])
			if err != nil {
				return permanentf("the link to the listing's next page is malformed; check HF_ENDPOINT")
			}
			next = u.String()
		}
		return nil
	})
	return value, next, err
}

func (huggingFace) describe(_ context.Context, f file) (file, error) { return f, nil }

func (h huggingFace) open(ctx context.Context, f file, offset int64) (stream, error) {
	name := (&url.URL{Path: "/" + f.name}).EscapedPath()
	resp, err := h.web.download(ctx, h.content+"/resolve/"+url.PathEscape(f.version)+name, f, offset, "") //nolint:bodyclose // The stream takes it over.
	if err != nil {
		return stream{}, err
	}
	if resp.StatusCode == http.StatusOK {
		offset = 0
	}
	return stream{resp.Body, offset, f}, nil
}
