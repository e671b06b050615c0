package iceberg

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	icebergio "github.com/apache/iceberg-go/io"
)

// damage changes a local file, until the function that it returns is called.
func (f *fixture) damage(location string, change func([]byte) []byte) (restore func()) {
	path := strings.TrimPrefix(location, "file://")
	content, err := os.ReadFile(path)
	f.must(err)
	f.must(os.WriteFile(path, change(bytes.Clone(content)), 0o600))
	return func() { f.must(os.WriteFile(path, content, 0o600)) }
}

// failingStorage ends the reads that reach an offset, as a library may report a broken connection.
type failingStorage struct {
	icebergio.WriteFileIO
	at int64
}

type failingFile struct {
	icebergio.File
	at int64
}

func (s failingStorage) Open(path string) (icebergio.File, error) {
	file, err := s.WriteFileIO.Open(path)
	return failingFile{file, s.at}, err
}

func (f failingFile) ReadAt(p []byte, offset int64) (int, error) {
	if offset <= f.at && f.at < offset+int64(len(p)) {
		return 0, io.EOF
	}
	return f.File.ReadAt(p, offset)
}

func TestAManifestThatIsCutShortStopsTheRows(t *testing.T) {
	f := newFixture(t, "id INT; v INT", `"id"`)
	f.put(1, 0)
	f.commit()
	manifest, list := f.lakeTable().files.manifests[0].FilePath(), f.lakeTable().head.snapshot.ManifestList
	for _, path := range []string{manifest, list} {
		// An Avro file's header ends with the same marker as each block.
		for _, extra := range []int{0, 1, 10} {
			restore := f.damage(path, func(content []byte) []byte { return content[:bytes.Index(content, content[len(content)-16:])+16+extra] })
			f.reopen()
			if f.try(`"insert","after":{"id":1,"v":1}`) == nil {
				t.Errorf("%s is taken for whole with %d bytes after its header", path, extra)
			}
			restore()
		}
	}
}

func TestADataFileThatYieldsTooFewRowsIsNotRewritten(t *testing.T) {
	for name, damage := range map[string]func(f *fixture, large, small *dataFile){
		"replaced": func(f *fixture, large, small *dataFile) {
			content, err := os.ReadFile(strings.TrimPrefix(small.path, "file://"))
			f.must(err)
			f.damage(large.path, func([]byte) []byte { return content })
		},
		"cut off": func(f *fixture, large, _ *dataFile) {
			f.lakeTable().storage = failingStorage{f.lakeTable().storage, large.size / 4}
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "id INT", "")
			for _, count := range []int{1000, 1} {
				for id := range count {
					f.give(fmt.Sprintf(`"insert","after":{"id":%d}`, id*id))
				}
				f.commit()
			}
			files := f.lakeTable().files.sorted()
			damage(f, files[0], files[1])
			if f.try(`"alter.column.type","columns":[{"name":"id","type":"STRING"}]`) == nil {
				t.Errorf("the table is left with %d rows", f.read().Count)
			}
		})
	}
}

func TestAMissingDataFileIsNamedWithItsRemedy(t *testing.T) {
	f := newFixture(t, "id INT; v INT", `"id"`)
	f.put(1, 0)
	f.commit()
	path := strings.TrimPrefix(f.lakeTable().files.sorted()[0].path, "file://")
	f.must(os.Remove(path))
	f.reopen()
	if err := f.try(`"insert","after":{"id":1,"v":1}`); err == nil || !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), "restore it") {
		t.Errorf("got %v", err)
	}
}
