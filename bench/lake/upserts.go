package main

import (
	"crypto/md5"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/google/uuid"

	"github.com/jetcdc/jetcdc/bench/rig"
)

// stride is a prime, so its multiples reach different rows.
const stride = 1_000_003

// upserts times the same number of upserts into a small and a large table, and the rebuilding of each one's index.
func (b *bench) upserts() error {
	return b.withSource(func(s *source) error {
		small, err := b.upsertInto(s, 2_000_000/b.shrink)
		if err != nil {
			return err
		}
		large, err := b.upsertInto(s, 20_000_000/b.shrink)
		if err == nil {
			fmt.Printf("The large table takes upserts at %.2f times the rate of the small one\n", small.seconds/large.seconds)
		}
		return err
	})
}

// keysOf inserts count rows, whose keys are the MD5 of a number that is computed from n.
func keysOf(count int, number string, v int) string {
	return fmt.Sprintf("INSERT INTO t %s SELECT BIN_TO_UUID(UNHEX(MD5(%s))), %d FROM numbers", rig.Sequence(count), number, v)
}

func (b *bench) upsertInto(s *source, rows int) (upserting cost, err error) {
	count := 1_000_000 / b.shrink
	p, err := b.newPipeline(s, "keys"+strconv.Itoa(rows), "", "CREATE TABLE t (id CHAR(36) PRIMARY KEY, v INT)")
	if err != nil {
		return cost{}, err
	}
	var loads []string
	for first := 0; first < rows; first += count {
		loads = append(loads, keysOf(min(count, rows-first), fmt.Sprintf("n - 1 + %d", first), 0))
	}
	loading, err := p.after(loads...)
	if err != nil {
		return cost{}, err
	}
	local := filepath.Join(p.folder, ".jetcdc", "sink")
	size, err := sizeOf(local)
	if err != nil {
		return cost{}, err
	}
	// The first of these runs takes over the upkeep that the load has left.
	var restarting cost
	for range 2 {
		if restarting, err = p.after(keysOf(1, "0", 1)); err != nil {
			return cost{}, err
		}
	}
	if upserting, err = p.after(keysOf(count, fmt.Sprintf("(n - 1) * %d %% %d", stride, rows), 1)); err != nil {
		return cost{}, err
	}
	if err := os.RemoveAll(local); err != nil {
		return cost{}, err
	}
	rebuilding, err := p.after(keysOf(1, "0", 1))
	if err != nil {
		return cost{}, err
	}
	fmt.Printf("A table of %d rows; its index has %d MB on disk\n", rows, size>>20)
	fmt.Printf("  loading                       %s\n  %8d upserts              %s  %.0f a second\n", loading, count, upserting, float64(count)/upserting.seconds)
	fmt.Printf("  one upsert                    %s\n  one upsert without the index  %s\n", restarting, rebuilding)

	values, checksum := make([]byte, rows), int64(0)
	for n := range count {
		values[n*stride%rows] = 1
	}
	for n, v := range values {
		checksum += int64(crc32.ChecksumIEEE(fmt.Appendf(nil, "%s|%d", uuid.UUID(md5.Sum([]byte(strconv.Itoa(n)))), v)))
	}
	return upserting, b.expect(p.warehouse, p.database+".t", rows, checksum)
}

// sizeOf is zero for a folder that does not exist.
func sizeOf(folder string) (size int64, err error) {
	err = filepath.Walk(folder, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			size += info.Size()
		}
		return err
	})
	if os.IsNotExist(err) {
		return 0, nil
	}
	return size, err
}
