package code

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/trainyard-dev/trainyard/internal/tree"
)

// Unpack writes the files of an archive into a folder.
func Unpack(archive io.Reader, folder string) error {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	uncompressed, err := gzip.NewReader(archive)
	if err != nil {
		return err
	}
	files, writer := tar.NewReader(uncompressed), tree.NewWriter(root, tree.Access{})
	for {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if err := unpackEntry(writer, header, files); err != nil {
			return err
		}
	}
	writer.Finish()
	// gzip's checksum follows the last file.
	_, err = io.Copy(io.Discard, uncompressed)
	return err
}

func unpackEntry(writer *tree.Writer, header *tar.Header, content io.Reader) error {
	entry := tree.Entry{Path: header.Name, Mode: header.FileInfo().Mode(), Modified: header.ModTime, Target: header.Linkname}
	switch header.Typeflag {
	case tar.TypeDir:
		return writer.Folder(entry)
	case tar.TypeSymlink:
		return writer.Link(entry)
	case tar.TypeReg:
	default:
		entry.Mode = fs.ModeIrregular
	}
	file, err := writer.Open(entry, 0)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return writer.Commit(entry)
}
