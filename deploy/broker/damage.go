package broker

import (
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/jetcdc/jetcdc/stages/stream"
)

// prepareCheck makes the embedded server check every stored message when it starts, as it does after a crash. With its
// index files it trusts their sequence numbers, and a garbled one makes it take all memory. It returns the size of each
// file of messages.
func prepareCheck(folder string) (sizes map[string]int64, err error) {
	files, err := fs.Glob(os.DirFS(folder), "jetstream/*/streams/*/msgs/*")
	sizes = map[string]int64{}
	for i := 0; i < len(files) && err == nil; i++ {
		path := filepath.Join(folder, files[i])
		// The server packs the files of PARKED as it starts, since messages are deleted from their middle.
		mayShrink := strings.HasSuffix(filepath.Dir(filepath.Dir(path)), "_"+string(stream.Parked))
		if filepath.Base(path) == "index.db" {
			err = os.Remove(path)
		} else if info, missing := os.Stat(path); missing == nil && filepath.Ext(path) == ".blk" && !mayShrink {
			sizes[path] = info.Size()
		}
	}
	return sizes, err
}

// warnOfDamage names the files that the server has cut short, of which it says nothing. That may be no more than a write
// that a power cut has torn, so whether it stops the pipeline is left to the stream's readers.
func warnOfDamage(sizes map[string]int64) {
	for path, size := range sizes {
		if info, err := os.Stat(path); err == nil && info.Size() < size {
			slog.Warn("a stream's file is damaged from this byte on; the pipeline stops if it needs what was lost", "file", path, "byte", info.Size())
		}
	}
}
