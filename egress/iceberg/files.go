package iceberg

import (
	"context"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"sync"

	icebergio "github.com/apache/iceberg-go/io"
)

// useSyncingFiles replaces the library's local storage, which never syncs: after a power cut the catalog could
// point at bytes that were not written.
var useSyncingFiles = sync.OnceFunc(func() {
	icebergio.Unregister("file")
	icebergio.Register("file", func(context.Context, *url.URL, map[string]string) (icebergio.IO, error) {
		return syncingFS{}, nil
	})
})

type syncingFS struct{ icebergio.LocalFS }

// Create returns a file that is on disk, under its name, once Close has returned.
func (syncingFS) Create(location string) (icebergio.FileWriter, error) {
	parsed, err := url.Parse(location)
	if err != nil {
		return nil, err
	}
	if err := makeFolder(filepath.Dir(parsed.Path)); err != nil {
		return nil, err
	}
	file, err := os.Create(parsed.Path)
	if err != nil {
		return nil, err
	}
	return syncingFile{file}, nil
}

// WriteFile is os.WriteFile through Create.
func (s syncingFS) WriteFile(location string, content []byte) error {
	file, err := s.Create(location)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}

type syncingFile struct{ *os.File }

// Close syncs the file and its folder.
func (f syncingFile) Close() error {
	return errors.Join(f.Sync(), f.File.Close(), syncFolder(filepath.Dir(f.Name())))
}

func makeFolder(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeFolder(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.MkdirAll(path, 0o755); err != nil {
		return err
	}
	return syncFolder(filepath.Dir(path))
}

func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
