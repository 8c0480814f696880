package storage

import (
	"cmp"
	"net/url"
	"os"
	"strconv"
	"strings"
)

// env returns the first of the variables that is set. Values are trimmed,
// because a Secret made from a file usually ends in a line break.
func env(names ...string) string {
	_, value := lookupEnv(names...)
	return value
}

func lookupEnv(names ...string) (name, value string) {
	for _, name := range names {
		if value := strings.TrimSpace(os.Getenv(name)); value != "" {
			return name, value
		}
	}
	return names[0], ""
}

func envURL(fallback string, names ...string) (*url.URL, error) {
	name, value := lookupEnv(names...)
	value = cmp.Or(value, fallback)
	if !strings.Contains(value, "://") {
		value = "https://" + value
	}
	u, err := url.Parse(strings.TrimRight(value, "/"))
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" || u.User != nil || u.RawQuery != "" {
		return nil, permanentf("%s: expected an address such as https://HOST:PORT, with no user or query", name)
	}
	return u, nil
}

const maxConcurrency = 64

func concurrency() (int, error) {
	n, err := strconv.Atoi(cmp.Or(env("DOWNLOAD_CONCURRENCY"), "8"))
	if err != nil || n < 1 || n > maxConcurrency {
		return 0, permanentf("DOWNLOAD_CONCURRENCY: expected a number of files from 1 to %d", maxConcurrency)
	}
	return n, nil
}

// useMetadataServer is opt-in: a probe delays every public download off the
// cloud, and on it would lend the node's identity to any job unasked.
func useMetadataServer() (bool, error) {
	use, err := strconv.ParseBool(cmp.Or(env("USE_METADATA_SERVER"), "false"))
	if err != nil {
		return false, permanentf("USE_METADATA_SERVER: expected true or false")
	}
	return use, nil
}
