package storage

import (
	"net/http"
	"strings"
	"testing"
)

func TestHubAddressNamesTypeRevisionAndPath(t *testing.T) {
	for kind, prefix := range map[Kind]string{Model: "", Dataset: "/datasets"} {
		r := newRig(t)
		r.kind = kind
		listingSources["hf"].start(r, map[string]string{"data/x": "x", "database": "no"}, "")
		r.succeeds("hf://org/repo@refs%2Fpr%2F1/data", map[string]string{"data/x": "x"})
		var paths []string
		for _, req := range r.requests {
			paths = append(paths, req.URL.EscapedPath())
		}
		r.equal("paths", []string{
			"/api/" + string(kind) + "s/org/repo/revision/refs%2Fpr%2F1",
			"/api/" + string(kind) + "s/org/repo/tree/" + commit,
			prefix + "/org/repo/resolve/" + commit + "/data/x",
		}, paths)
	}
}

func TestHubTokenFollowsNeitherRedirectNorPagingLink(t *testing.T) {
	for _, variable := range []string{"HF_TOKEN", "ACCESS_TOKEN", "HUGGING_FACE_HUB_TOKEN"} {
		t.Run(variable, func(t *testing.T) {
			r := newRig(t)
			t.Setenv(variable, secret+"\n")
			elsewhere := r.serve(hub(tree))
			home := r.serve(func(w http.ResponseWriter, req *http.Request) {
				if strings.Contains(req.URL.Path, "/resolve/") {
					http.Redirect(w, req, elsewhere+req.URL.EscapedPath(), http.StatusFound)
					return
				}
				req.Host = strings.TrimPrefix(elsewhere, "https://")
				hub(tree)(w, req)
			})
			t.Setenv("HF_ENDPOINT", home)
			r.succeeds("hf://org/repo", tree)
			got := map[string]int{}
			for _, req := range r.requests {
				got["https://"+req.Host+" "+req.Header.Get("Authorization")]++
			}
			r.equal("requests", map[string]int{home + " Bearer " + secret: 2 + len(tree), elsewhere + " ": 2 + len(tree)}, got)
		})
	}
}

func TestHubMessageIsPassedOnWithoutTheToken(t *testing.T) {
	r, s := newRig(t), listingSources["hf"]
	t.Setenv("HF_TOKEN", secret)
	s.start(r, weights, "revision", answer(http.StatusForbidden, "X-Error-Message", "gated for "+secret))
	r.failsAtOnce(s.address, `"gated for [redacted]"`)
}

func TestEndlessListingIsRefused(t *testing.T) {
	r, s := newRig(t), listingSources["hf"]
	s.start(r, weights, "/tree/", times(5, func(w http.ResponseWriter, req *http.Request, next http.HandlerFunc) {
		w.Header().Set("Link", `<?cursor=0>; rel="next"`)
		next(w, req)
	})...)
	r.failsAtOnce(s.address, "circle")
}
