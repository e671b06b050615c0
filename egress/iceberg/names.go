package iceberg

import (
	"fmt"
	"path"
	"regexp"
	"strconv"

	"github.com/google/uuid"
)

// A file's name says who made it: the table, the writer, and the table's sequence number at the time.
var (
	stampedName = regexp.MustCompile(`^jetcdc-([0-9a-f]{8})-([0-9a-f]{8})-(\d+)-[0-9a-f]{16}[.-]`)
	// plainName is that of a data file from before names were stamped.
	plainName = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\.parquet$`)
)

func (v view) newName(ending string) string {
	random := uuid.New()
	return fmt.Sprintf("jetcdc-%x-%s-%d-%x%s", v.head.uuid[:4], v.stamp, v.head.lastSequence, random[8:], ending)
}

func (v view) newDataPath(ending string) string {
	return v.head.locations.NewDataLocation(v.newName(ending))
}

func (v view) newMetadataPath(ending string) string {
	return v.head.locations.NewMetadataLocation(v.newName(ending))
}

// maker reads a stamped name. ours is false unless jetcdc made the file for this very table.
func (v view) maker(location string) (stamp string, sequence int64, ours bool) {
	parts := stampedName.FindStringSubmatch(path.Base(location))
	if parts == nil || parts[1] != fmt.Sprintf("%x", v.head.uuid[:4]) {
		return "", 0, false
	}
	sequence, err := strconv.ParseInt(parts[3], 10, 64)
	return parts[2], sequence, err == nil
}

func (v view) isForeign(location string) bool {
	_, _, ours := v.maker(location)
	return !ours && !plainName.MatchString(path.Base(location))
}

// remove deletes files that are known to be dead. One that stays only takes room.
func (v view) remove(paths ...string) {
	for _, path := range paths {
		_ = v.storage.Remove(path)
	}
}
