package lake

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/jetcdc/jetcdc/bench/rig"
)

func TestObjectStoreIsAFileSystem(t *testing.T) {
	if testing.Short() {
		t.Skip("-short leaves out the tests that need a server")
	}
	t.Parallel()
	seaweed, err := rig.StartSeaweed()
	must(t, err)
	t.Cleanup(func() { _ = seaweed.Stop() })
	front, err := rig.StartFront(rig.Proxy(seaweed.Store))
	must(t, err)
	t.Cleanup(func() { _ = front.Down() })
	properties := seaweed.Properties()
	properties["s3.endpoint"] = front.URL
	opened, err := openObjectStore(t.Context(), &url.URL{Scheme: "s3"}, properties)
	must(t, err)
	store, root := opened.(*objectStore), "s3://"+rig.PlainBucket+"/root"

	var want []string
	for _, size := range []int{0, 1, readAhead, readAhead + 1, 3*readAhead + 7} {
		content, location := make([]byte, size), fmt.Sprintf("%s/a=%d/b c%%20+.bin", root, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(content)
		file, err := store.Create(location)
		must(t, err)
		_, err = file.ReadFrom(iotest.HalfReader(bytes.NewReader(content)))
		must(t, errors.Join(err, file.Close()))
		expectContent(t, store, location, content)
		want = append(want, fmt.Sprint(location, " ", size))
	}

	var got []string
	must(t, store.WriteFile(root+"-beside/file", []byte("x")))
	must(t, store.WalkDir(root, func(location string, entry fs.DirEntry, err error) error {
		if info, _ := entry.Info(); !entry.IsDir() && !info.ModTime().IsZero() {
			got = append(got, fmt.Sprint(location, " ", info.Size()))
		}
		return err
	}))
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("the walk found %q, want %q", got, want)
	}

	must(t, store.Remove(root+"-beside/file"))
	if _, err := store.Open(root + "-beside/file"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("opening a removed file gives %v", err)
	}

	properties["s3.sse.type"], properties["s3.sse.key"] = "kms", "ours"
	opened, err = openObjectStore(t.Context(), &url.URL{Scheme: "s3"}, properties)
	must(t, err)
	front.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		if r.Header.Get("X-Amz-Server-Side-Encryption")+r.Header.Get("X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id") != "aws:kmsours" {
			t.Errorf("an upload has the headers %v", r.Header)
		}
		http.Error(w, "<Error><Code>NoSuchBucket</Code></Error>", http.StatusNotFound)
	})
	if err := opened.(*objectStore).WriteFile(root+"/x", nil); errors.Is(err, fs.ErrNotExist) || !strings.Contains(fmt.Sprint(err), "no such bucket") {
		t.Errorf("writing to a missing bucket gives %v", err)
	}
}

func expectContent(t *testing.T, store *objectStore, location string, content []byte) {
	t.Helper()
	file, err := store.Open(location)
	must(t, err)
	whole, err := io.ReadAll(file)
	if must(t, err); !bytes.Equal(whole, content) {
		t.Fatalf("%s reads as %d other bytes", location, len(whole))
	}
	tail := content[len(content)*2/3:]
	_, err = file.Seek(-int64(len(tail)), io.SeekEnd)
	must(t, err)
	if rest, err := io.ReadAll(file); err != nil || !bytes.Equal(rest, tail) {
		t.Errorf("the end of %s reads as %d other bytes, with the error %v", location, len(rest), err)
	}
	beyond := make([]byte, len(tail)+1)
	if n, err := file.ReadAt(beyond, int64(len(content)-len(tail))); !errors.Is(err, io.EOF) || !bytes.Equal(beyond[:n], tail) {
		t.Errorf("a range beyond %s reads as %d bytes, with the error %v", location, n, err)
	}
}
