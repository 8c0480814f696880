// Package python holds the hook through which every Python of a container tells the agent what happens to it.
package python

import "embed"

// Files goes in a folder on PYTHONPATH.
//
//go:embed *.py
var Files embed.FS

// InstallPackages is the script that installs a job's requirements.
//
//go:embed packages/install.py
var InstallPackages []byte
